"""The study of causes: slow kernels beside their mended twins."""

from roofline import Study

STUDIES = [
    Study(
        "Causes",
        f"{__name__}.cases:WORKLOADS",
        columns={"twins": ("pair", "version", "planted")},
        exhibits={f"{__name__}.figures:gains": ["twins"]},
        highlights={"twins": None},  # the fastest of them says nothing
        rank=70,
        upgrades={"twins": lambda case: {"items": 1, "unit": "calls"}},
    )
]
