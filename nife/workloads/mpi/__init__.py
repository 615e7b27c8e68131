"""The study of MPI ranks."""

from roofline import Study

FIGURES = f"{__name__}.figures"
STUDIES = [
    Study(
        "MPI",
        f"{__name__}.cases:WORKLOADS",
        columns={
            "mpi_scaling": ("ranks", "mode", "workers", "side", "halo_bytes", "rate"),
            "mpi_link": ("message", "library", "route"),
        },
        exhibits={
            f"{FIGURES}:measured": ["mpi_scaling"],
            f"{FIGURES}:messages": ["mpi_link"],
            f"{FIGURES}:modelled": ["mpi_scaling"],
        },
        rank=30,
        upgrades={"mpi_link": lambda case: {"limited_by": "MPI link", "items": 1, "unit": "messages"}},
    )
]
