"""The study of the solver's step across offsets. It shares its section with the copy, and draws the two together."""

from nife.workloads import LIBRARIES
from roofline import Study

FIGURES = f"{__name__}.figures"
STUDIES = [
    Study(
        "Offsets",
        f"{__name__}.cases:WORKLOADS",
        columns={
            "solver_offsets": ("backend", "memory", "access", "form", "offset", "word", "mesh", "steps"),
            "offsets": ("memory", "access", "variant", "offset", "word"),
        },
        exhibits={f"{FIGURES}:curves": ["solver_offsets"], f"{FIGURES}:roofline": ["solver_offsets"]},
        overlays={f"{FIGURES}:overlay": ["solver_offsets"]},
        highlights={"solver_offsets": None},  # the best case of a sweep says nothing
        names=LIBRARIES,
        rank=41,
    )
]
