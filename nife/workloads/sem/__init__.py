"""The spectral-element study."""

from roofline import Study

FIGURES = f"{__name__}.figures"
KERNEL = ("order", "access", "paper_flops", "paper_bytes", "element_flops", "element_bytes", "rate")
STUDIES = [
    Study(
        "Spectral elements",
        f"{__name__}.cases:WORKLOADS",
        columns={
            "sem": (*KERNEL, "width", "cores"),
            "sem_gpu": KERNEL,
            "sem_peak": ("order", "cores"),
            "sem_scaling": ("order", "access", "threads", "rate"),
            "sem_ordering": ("ordering", "rate"),
            "sem_numa": ("placement", "rate"),
        },
        exhibits={
            f"{FIGURES}:kernels": ["sem", "sem_gpu"],
            f"{FIGURES}:threads": ["sem_scaling"],
            f"{FIGURES}:placement": ["sem_ordering", "sem_numa"],
        },
        overlays={f"{FIGURES}:overlay": ["sem", "sem_gpu"]},
        rank=50,
    )
]
