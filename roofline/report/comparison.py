"""A comparison of two sides as a table."""

import pandas as pd

from roofline.model.printing import duration
from roofline.report.summary import Table

COLUMNS = ["Case", "Before", "After", "GB/s before", "GB/s after", "Speed", "Noise", "Verdict"]
ORDER = ["slower", "failed", "faster", "same", "new", "missing"]


def tabulate(found: pd.DataFrame, heading: str, everything: bool) -> Table:
    counts = found.verdict.value_counts()
    caption = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ORDER if verdict in counts)
    shown = found if everything or len(found) <= 40 else found[found.verdict.isin(ORDER[:3])]
    shown = shown.assign(rank=shown.verdict.map(ORDER.index)).sort_values(["rank", "speed"])
    formats = [duration, duration, *[lambda rate: f"{rate / 1e9:,.1f}"] * 2, "{:.2f}×".format, "±{:.0%}".format]
    cells = [
        [
            f"{key[0]} ({key[1]})",
            *("" if pd.isna(x) else text(x) for text, x in zip(formats, row, strict=True)),
            verdict,
        ]
        for key, *row, verdict, _ in shown.itertuples()
    ]
    return Table(heading, caption + ("; --all lists every case" if len(shown) < len(found) else ""), COLUMNS, cells)
