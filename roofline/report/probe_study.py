"""The study of the probes. Their bandwidths and peaks are on the roofline, so only alignment has a section."""

from roofline.runner.study import Study

FIGURES = "roofline.report.alignment"
STUDIES = [
    Study(
        "Offsets",
        "roofline.probes.workloads:WORKLOADS",
        columns={
            "offsets": ("memory", "access", "variant", "offset", "word"),
            "aliasing": ("memory", "kernel", "distance"),
        },
        exhibits={f"{FIGURES}:offsets": ["offsets"], f"{FIGURES}:aliasing": ["aliasing"]},
        highlights={"offsets": None, "aliasing": None},  # the best case of a sweep says nothing
        rank=40,
    )
]
