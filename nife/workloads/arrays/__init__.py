"""The study of device arrays."""

from nife.workloads import LIBRARIES
from roofline import Study
from roofline.workload import OVERHEAD, device_of

FIGURES = f"{__name__}.figures"
STUDIES = [
    Study(
        "Device arrays",
        f"{__name__}.cases:WORKLOADS",
        columns={"expression": ("size", "method"), "mandelbrot": ("size", "method", "scope")},
        exhibits={f"{FIGURES}:expression": ["expression"], f"{FIGURES}:mandelbrot": ["mandelbrot"]},
        overlays={f"{FIGURES}:expression_overlay": ["expression"], f"{FIGURES}:mandelbrot_overlay": ["mandelbrot"]},
        names=LIBRARIES,
        rank=60,
        upgrades={
            "expression": lambda case: {"limited_by": OVERHEAD} if case.get("size") == 1024 else {},
            "mandelbrot": lambda case: (
                {"limited_by": "host transfer"} if case.get("scope") == "total" and device_of(case) == "gpu" else {}
            ),
        },
    )
]
