"""Compare LOH.1 runs with the semi-analytic seismogram: print the misfits and draw the figure.

python misfit.py receiver10.csv 100m.nc 50m.nc -o loh1.png
"""

import argparse
import tomllib
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nife.files.figures import save
from nife.output_reader import open_output
from roofline.report.style import COLOURS, INK, RC
from roofline.tables import read_table

Array = NDArray[Any]
COMPONENTS = ("radial", "transverse", "vertical")
ROTATION = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
SIGMA = 0.18  # s: the width of the Gaussian that both are smoothed with
WINDOW = (1.5, 8.0)  # s


def smoothed(time: Array, values: Array, at: Array, period: float = 0.0) -> Array:
    """`values` convolved with a Gaussian at the times `at`, and rid of a Brune pulse if it has a `period`."""
    lag, ratio = (at - time[:, None]) / SIGMA, period / SIGMA
    kernel = np.exp(-(lag**2) / 2) / (SIGMA * np.sqrt(2 * np.pi)) * (1 - 2 * ratio * lag - ratio**2 * (1 - lag**2))
    return values * np.gradient(time) @ kernel


def read_reference(path: Path) -> tuple[Array, Array]:
    """The times within the window, and the smoothed velocity at them as (component, time)."""
    rows = read_table(path, ("time", *COMPONENTS))
    table = np.array([[row.number(name) for row in rows] for name in ("time", *COMPONENTS)])
    # The samples are evenly spaced, but their times are printed to a few digits.
    time = np.linspace(table[0, 0], table[0, -1], len(rows))
    at = time[(time > WINDOW[0]) & (time < WINDOW[1])]
    return at, smoothed(time, table[1:], at)


def seismogram(run: xr.Dataset, at: Array) -> Array:
    if not run["traces"].size or run["time"].values[-1] < WINDOW[1] + 5 * SIGMA:
        raise ValueError(f"a run needs a receiver with at least {WINDOW[1] + 5 * SIGMA:g} s of traces")
    period = tomllib.loads(run.attrs["problem"])["sources"][0]["period"]
    return smoothed(run["time"].values, ROTATION @ run["traces"].values[0], at, period)


def misfits(values: Array, reference: Array) -> Array:
    return np.linalg.norm(values - reference, axis=1) / np.linalg.norm(reference, axis=1)


@matplotlib.rc_context(RC)
def draw(time: Array, reference: Array, runs: dict[str, Array]) -> Figure:
    figure = Figure(figsize=(7.2, 6), layout="constrained")
    for i, ax in enumerate(figure.subplots(3, sharex=True)):
        ax.plot(time, reference[i], color=INK, linewidth=1.6, label="semi-analytic")
        for (name, values), colour, dashes in zip(runs.items(), COLOURS[1:], ("--", "-", ":", "-.") * 2, strict=False):
            label = f"{name}, misfit {misfits(values, reference)[i]:.3f}"
            ax.plot(time, values[i], dashes, color=colour, linewidth=1.1, label=label)
        ax.set(ylabel=f"{COMPONENTS[i]} velocity (m/s)", xlim=WINDOW)
        ax.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 0.96))
    ax.set_xlabel("time (s)")
    figure.suptitle(f"LOH.1 at the surface, 10 km from the epicentre, smoothed over σ = {SIGMA} s")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare LOH.1 runs with the semi-analytic seismogram.")
    parser.add_argument("reference", type=Path, help="CSV with the columns time, radial, transverse and vertical")
    parser.add_argument("runs", type=Path, nargs="+", help="outputs of `nife run`")
    parser.add_argument("-o", "--output", type=Path, help="the figure to draw")
    args, runs = parser.parse_args(), {}
    try:
        time, reference = read_reference(args.reference)
        for path in args.runs:
            with open_output(path) as run:
                name = f"{path.name} ({run['x'].values[1]:g} m)"
                runs[name] = seismogram(run, time)
            pairs = zip(COMPONENTS, misfits(runs[name], reference), strict=True)
            print(f"{name}:", ", ".join(f"{component} {misfit:.4f}" for component, misfit in pairs))
        if args.output:
            save(draw(time, reference, runs), args.output)
    except (ValueError, OSError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
