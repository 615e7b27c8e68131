"""The wave solver's study."""

from nife.workloads import LIBRARIES
from roofline import Study

FIGURES = f"{__name__}.figures"
STUDIES = [
    Study(
        "Wave solver",
        f"{__name__}.cases:WORKLOADS",
        columns={
            "solver": ("backend", "variant", "size", "steps", "one_pass_bytes", "items", "rate"),
            "solver_threads": ("variant", "threads", "rate"),
            "operators": ("backend", "operator", "phase", "size"),
            "solver_cases": ("backend", "problem", "side", "chosen", "rate"),
        },
        exhibits={
            f"{FIGURES}:sizes": ["solver"],
            f"{FIGURES}:ladder": ["solver"],
            f"{FIGURES}:threads": ["solver_threads"],
            f"{FIGURES}:operators": ["operators"],
            f"{FIGURES}:cases": ["solver_cases"],
            f"{FIGURES}:history": ["solver"],
        },
        overlays={f"{FIGURES}:overlay": ["solver"]},
        highlights={"solver": f"{FIGURES}:largest"},
        names=LIBRARIES,
        glossary={
            "operators": "makes a pass through memory for each operator of a step",
            "fused": "makes one pass through memory for each step",
            "blocked": "takes two steps in each pass through memory",
        },
        rank=10,
        upgrades={"operators": lambda case: {"limited_by": "host transfer"} if case.get("phase") == "transfer" else {}},
    ),
    Study(
        "The 2009 experiment",
        columns={"paper": ("backend", "size", "steps")},
        exhibits={f"{__name__}.paper_figures:experiment": ["paper"]},
        names=LIBRARIES,
        rank=20,
    ),
]
