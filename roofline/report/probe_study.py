"""The study of the probes. Their bandwidths and peaks are on the roofline, so only alignment has a section."""

from roofline.runner.study import Study

FIGURES = "roofline.report.alignment"
MEANINGS = {
    "plain": "copies from the first word on",
    "peeled": "copies the first few words apart, so that its stores are aligned",
    "staged": "peels, and loads through a buffer, so that its loads are aligned too",
}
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
        glossary=MEANINGS,
        rank=40,
    )
]
