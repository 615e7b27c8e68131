"""A picture of where two results differ."""

import matplotlib
from matplotlib.figure import Figure

from nife.files.figures import PLANES, cut, draw_plane, length_unit, limit, plane_name
from nife.physics.problem import AXES
from nife.verify.comparison import Comparison
from nife.verify.verdict import Finding
from roofline.report.style import COLOURS, INK, RC


@matplotlib.rc_context(RC)
def difference_figure(comparison: Comparison, names: tuple[str, str] = ("result", "reference")) -> Figure:
    """Both fields and their difference, through the worst node of the first failure or of the last snapshot."""
    snapshots = [found for found in comparison.findings if found.field != "traces"]
    found = comparison.failure or (snapshots or comparison.findings)[-1]
    return (_traces if found.field == "traces" else _slices)(comparison, found, names)


def _slices(comparison: Comparison, found: Finding, names: tuple[str, str]) -> Figure:
    component, *node = found.worst
    fields = [data[found.field].sel(checkpoint=found.step)[component] for data in comparison[:2]]
    a, b = ([cut(field, node, plane) for plane in PLANES] for field in fields)
    gaps = [p.copy(data=p.values.astype(float) - q.values) for p, q in zip(a, b, strict=True)]
    label, shared = f"{found.field}{AXES[component]} ({fields[0].attrs['units']})", limit(*b, share=99.5)
    figure, unit = Figure(figsize=(8, 7), layout="compressed"), length_unit(fields[0])
    rows = zip(figure.subplots(3, 3), (*names, "difference"), (a, b, gaps), (shared, shared, limit(*gaps)), strict=True)
    for row, name, planes, end in rows:
        for ax, plane, axes in zip(row, planes, PLANES, strict=True):
            image = draw_plane(ax, plane, end, unit)
            place = [fields[0][AXES[axis]].values[node[axis]] / unit.metres for axis in axes]
            ax.plot(*place, "o", color=INK, fillstyle="none", markersize=9, markeredgewidth=0.7, clip_on=False)
            ax.set_title((f"{name}\n" if ax is row[1] else "") + plane_name(plane, unit))
        figure.colorbar(image, ax=row, label=label, extend="neither" if planes is gaps else "both")
    state = "fails" if found.faults else "passes"
    figure.suptitle(f"Checkpoint {found.step} {state}; the circle marks the worst node, {tuple(node)}")
    return figure


def _traces(comparison: Comparison, found: Finding, names: tuple[str, str]) -> Figure:
    receiver, component, _ = found.worst
    a, b = (data["traces"][receiver, component, : found.step] for data in comparison[:2])
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    both, gap = figure.subplots(2, sharex=True)
    lines = [
        both.plot(trace["time"], trace, dashes, color=colour, linewidth=1)[0]
        for trace, dashes, colour in zip((a, b), ("-", "--"), COLOURS, strict=False)
    ]
    both.legend(lines, names, frameon=False)
    both.set(ylabel=f"v{AXES[component]} (m/s)", title=f"Receiver {receiver}, which has the largest error")
    gap.plot(a["time"], a.values - b.values, color=INK, linewidth=1)
    gap.set(xlabel="time (s)", ylabel="difference (m/s)")
    return figure
