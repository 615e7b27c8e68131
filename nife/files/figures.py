"""Slices and seismograms of a result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from nife.box import slabs, slices, whole_box
from nife.checks import one_of
from nife.physics.problem import AXES, FIELDS, SLACK
from roofline.integers import ceil_div
from roofline.report.fonts import warn_of
from roofline.report.saving import save_figure
from roofline.report.style import COLOURS, GREY, RC

PLANES = ((0, 1), (0, 2), (1, 2))  # the axes that run across and along the picture
MOST_TRACES = 12  # drawn as curves; more become a record section
MOST_ROWS, MOST_SAMPLES = 640, 2000  # that are drawn of a section and of a trace: no fewer than a figure has pixels
PIECE = 1 << 22  # samples that are read at a time, unless one receiver has more
Node = Sequence[int]


class Unit(NamedTuple):
    name: str
    metres: float


UNITS = Unit("km", 1e3), Unit("m", 1), Unit("mm", 1e-3), Unit("µm", 1e-6)


def is_figure(path: Path) -> bool:
    return path.suffix.lower() in (".png", ".svg", ".pdf")


def check_figure(path: Path) -> None:
    if not is_figure(path):
        raise ValueError(f"a figure must be .png, .svg or .pdf, not {path.name}")


def save(figure: Figure, path: Path) -> Path:
    check_figure(path)
    warn_of(save_figure(figure, path))
    return path


def cut(field: xr.DataArray, node: Node, plane: tuple[int, int]) -> xr.DataArray:
    """The plane through `node`, in memory."""
    normal = 3 - sum(plane)
    return field.isel({AXES[normal]: node[normal]}).load()


def limit(*arrays: Any, share: float = 100) -> float:
    """The end of a colour scale that holds `share` per cent of the finite values."""
    sizes = np.abs(np.concatenate([np.ravel(array) for array in arrays]))
    sizes = np.append(sizes[np.isfinite(sizes)], 0)
    return float(np.percentile(sizes, share) or sizes.max() or 1)


def length_unit(field: xr.DataArray) -> Unit:
    """The largest that the mesh reaches."""
    size = max(field[axis].values[-1] for axis in AXES)
    return next((unit for unit in UNITS if size >= unit.metres), UNITS[-1])


def draw_plane(ax: Axes, plane: xr.DataArray, end: float, unit: Unit) -> AxesImage:
    """With z pointing down. Values that are not finite are black."""
    if min(plane.shape) < 2:
        raise ValueError("slices need at least 2 nodes along each axis")
    across, along = (plane[dim].values / unit.metres for dim in plane.dims)
    extent: Any = [edge for at in (across, along) for edge in (1.5 * at[0] - at[1] / 2, 1.5 * at[-1] - at[-2] / 2)]
    colours = matplotlib.colormaps["RdBu_r"].with_extremes(bad="black")
    aspect: Any = "equal" if 0.2 < np.ptp(across) / np.ptp(along) < 5 else "auto"
    image = ax.imshow(plane.values.T, colours, origin="lower", vmin=-end, vmax=end, aspect=aspect, extent=extent)
    ax.set(xlabel=f"{plane.dims[0]} ({unit.name})", ylabel=f"{plane.dims[1]} ({unit.name})")
    ax.yaxis.set_inverted(plane.dims[1] == "z")
    ax.spines[:].set_visible(True)
    return image


def plane_name(plane: xr.DataArray, unit: Unit) -> str:
    [normal] = set(AXES) - set(plane.dims)
    return f"{normal} = {float(plane[normal]) / unit.metres:g} {unit.name}"


def _strongest(field: xr.DataArray) -> Node:
    """The node of the largest value, found a slab at a time."""
    found = []
    for box in slabs(whole_box(field.shape[1:]), field.shape[1:]):
        size = np.abs(field.variable[:, *slices(box)].values)
        _, x, y, z = np.unravel_index(size.argmax(), size.shape)
        found.append((size.max(), (box[0][x], int(y), int(z))))
    return max(found, key=lambda pair: pair[0])[1]


def _nearest(data: xr.Dataset, point: Sequence[float]) -> Node:
    for axis, at in zip(AXES, point, strict=True):
        start, end = data[axis].values[[0, -1]]
        if not start <= at <= end * (1 + SLACK):
            raise ValueError(f"{axis} = {at:g} m is outside the mesh, which spans {start:g} to {end:g} m")
    return [int(abs(data[axis].values - at).argmin()) for axis, at in zip(AXES, point, strict=True)]


@matplotlib.rc_context(RC)
def slice_figure(
    data: xr.Dataset, field: str = "v", checkpoint: int | None = None, at: Sequence[float] | None = None
) -> Figure:
    """Each component on three planes through the point `at`: by default the strongest node of the last snapshot."""
    steps = data["checkpoint"].values.tolist()
    if not steps or checkpoint not in (None, *steps):
        raise ValueError(f"there is no such snapshot; the finished checkpoints are {steps}")
    snapshot = data[one_of("field", field, FIELDS)].sel(checkpoint=steps[-1] if checkpoint is None else checkpoint)
    node = _strongest(snapshot) if at is None else _nearest(data, at)
    planes = [cut(snapshot, node, plane) for plane in PLANES]
    end, unit = limit(*planes, share=99.5), length_unit(snapshot)
    figure = Figure(figsize=(8, 7), layout="compressed")
    grid = figure.subplots(3, 3)
    for column, plane in zip(grid.T, planes, strict=True):
        for ax, axis in zip(column, AXES, strict=True):
            image = draw_plane(ax, plane.sel(component=axis), end, unit)
            ax.set_title(f"{field}{axis} at {plane_name(plane, unit)}")
    name = snapshot.attrs["long_name"]
    figure.colorbar(image, ax=grid, label=f"{name} ({snapshot.attrs['units']})", shrink=0.6, extend="both")
    when = f"step {int(snapshot['checkpoint'])}, t = {float(snapshot[f'{field}_time']):.4g} s"
    figure.suptitle(f"{name.capitalize()} at {when}{_caveat(data)}")
    return figure


@matplotlib.rc_context(RC)
def seismogram_figure(data: xr.Dataset, receivers: Sequence[int] = ()) -> Figure:
    """The traces of `receivers`, by default of all."""
    count = data.sizes["receiver"]
    if absent := [number for number in receivers if not 0 <= number < count]:
        raise ValueError(f"there is no receiver {absent[0]}: there are {count}, numbered from 0")
    if not data["traces"].size:
        raise ValueError("there are no traces")
    chosen = sorted(set(receivers)) or range(count)
    stride = ceil_div(len(chosen), MOST_ROWS)
    traces = _thinned(data["traces"].isel(receiver=list(chosen[::stride])))
    figure = _curves(traces) if len(traces) <= MOST_TRACES else _section(traces)
    figure.suptitle(f"Velocity at the receivers{f', one in {stride}' * (stride > 1)}{_caveat(data)}")
    figure.supxlabel("time (s)", size=RC["font.size"])
    return figure


def _thinned(traces: xr.DataArray) -> xr.DataArray:
    """In memory. Of a long trace, each run of steps leaves its least and greatest value, in their order."""
    steps = traces.sizes["step"]
    if steps <= MOST_SAMPLES:
        return traces.load()
    run, count, pieces = ceil_div(2 * steps, MOST_SAMPLES), max(PIECE // (3 * steps), 1), []
    for first in range(0, len(traces), count):
        values = traces.variable[first : first + count].values
        runs = np.pad(values, ((0, 0), (0, 0), (0, -steps % run)), "edge").reshape(len(values), 3, -1, run)
        extremes = np.sort(np.stack([runs.argmin(axis=-1), runs.argmax(axis=-1)], axis=-1))
        pieces.append(np.take_along_axis(runs, extremes, -1).reshape(len(values), 3, -1))
    thinned = np.concatenate(pieces)
    ends = (np.arange(0, steps, run)[:, None] + (0, run - 1)).ravel().clip(max=steps - 1)
    return traces.isel(step=ends).copy(data=thinned)


def _curves(traces: xr.DataArray) -> Figure:
    figure = Figure(figsize=(8, 1 + 1.2 * len(traces)), layout="constrained")
    grid = figure.subplots(len(traces), 3, sharex=True, sharey="row", squeeze=False)
    for row, receiver in zip(grid, traces, strict=True):
        for ax, axis, values, colour in zip(row, AXES, receiver.values, COLOURS, strict=False):
            ax.plot(traces["time"].values, values, color=colour, linewidth=0.9)
            ax.set_title(f"v{axis}", loc="right", color=colour)
            ax.margins(x=0)
        place = ", ".join(f"{float(receiver[f'receiver_{axis}']):g}" for axis in AXES)
        name = str(receiver.coords.get("receiver_name", xr.DataArray("")).item()) or f"no. {int(receiver['receiver'])}"
        row[0].set_title(f"{name} at ({place}) m", loc="left", color=GREY, size=8, x=0.12)
        row[0].set_ylabel("m/s")
    return figure


def _section(traces: xr.DataArray) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    values: NDArray[Any] = traces.values
    peaks, time, numbers = (
        np.abs(values).max(axis=(1, 2))[:, None],
        traces["time"].values,
        traces.coords.get("receiver_name", traces["receiver"]).values,
    )
    grid = figure.subplots(1, 3, sharey=True)
    for i, ax in enumerate(grid):
        extent = time[0], time[-1], len(values) - 0.5, -0.5
        scaled = values[:, i] / np.where(peaks, peaks, 1)
        image = ax.imshow(scaled, "RdBu_r", vmin=-1, vmax=1, aspect="auto", extent=extent, interpolation="nearest")
        ax.set_title(f"v{AXES[i]}")
    ticks = range(0, len(values), ceil_div(len(values), 12))
    grid[0].set(ylabel="receiver", yticks=ticks, yticklabels=numbers[ticks])
    figure.colorbar(image, ax=grid, label="velocity, as a share of the receiver's peak", shrink=0.7)
    return figure


def _caveat(data: xr.Dataset) -> str:
    return "" if data.attrs["status"] == "complete" else f" (incomplete run: {data.attrs['steps_done']} steps done)"
