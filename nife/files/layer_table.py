"""Material from a table of flat layers, stacked from z = 0 towards larger z."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.physics.problem import PROPERTIES
from roofline.tables import Row, Units, read_table

_NAMES = {
    "top": ("depth", "z", "top_depth", "depth_to_top", "z_top"),
    "thickness": ("h", "thick", "layer_thickness"),
    "rho": ("density", "dens", "ρ"),
    "vp": ("p_velocity", "p_wave_velocity", "alpha", "α"),
    "vs": ("s_velocity", "s_wave_velocity", "beta", "β"),
    "gam": ("gamma", "viscosity", "viscosity_gam"),
}
_ALIASES = {spelling: column for column, spellings in _NAMES.items() for spelling in spellings}
LENGTHS: dict[str, float] = {"m": 1, "km": 1000, "ft": 0.3048}
_SPEEDS = {unit + per: size for per in ("/s", "/sec", " s-1") for unit, size in LENGTHS.items()}
_DENSITIES = {"kg/m3": 1.0} | dict.fromkeys(("g/cm3", "g/cc", "gm/cc", "gm/cm3", "t/m3", "Mg/m3"), 1000.0)
_UNITS: Units = {"top": LENGTHS, "thickness": LENGTHS, "rho": _DENSITIES, "vp": _SPEEDS, "vs": _SPEEDS}
# Under these, a number without a stated unit is likelier in the second unit than in the first.
_DOUBTFUL = {"rho": (25, "kg/m3", "g/cm3"), "vp": (20, "m/s", "km/s"), "vs": (10, "m/s", "km/s")}
LARGEST = 1e5  # kg/m³ or m/s; beyond it, a stated unit is a slip


def read_layers(path: Path, cells: int, dz: float) -> dict[str, NDArray[Any]]:
    """Each property of the table as a (1, 1, cells) array. A cell belongs to the layer that holds its centre."""
    rows = read_table(path, ("rho", "vp", "vs"), ("top", "thickness", "gam"), _ALIASES, _UNITS)
    _check_sizes(rows)
    check_length_units(rows[0], ["top" if "top" in rows[0].cells else "thickness"], ("vp", "vs"))
    rows = _without_bottoms(rows)
    tops, centres = _tops(rows), (np.arange(cells) + 0.5) * dz
    layer = np.searchsorted(tops, centres, side="right") - 1
    if missed := sorted(set(range(layer[-1])) - set(layer.tolist())):
        raise rows[missed[0]].error(
            f"this layer is {np.diff(tops)[missed[0]]:g} m thick and holds no cell centre at a spacing of {dz:g} m; "
            "state the unit in the heading, as in top (km), or merge layers that are thinner than a cell"
        )
    names = [name for name in PROPERTIES if any(name in row.cells for row in rows)]
    return {name: np.array([row.number(name) for row in rows])[layer].reshape(1, 1, -1) for name in names}


def check_length_units(row: Row, lengths: Sequence[str], others: Sequence[str] = ()) -> None:
    """A length without a unit is in metres, which is in doubt if the rest of the table is not."""
    stated = [name for name in (*lengths, *others) if row.factors.get(name, 1) != 1]
    if stated and (bare := [name for name in lengths if name in row.cells and name not in row.factors]):
        raise row.error(
            f"{stated[0]} is not in SI units, so the unit of {bare[0]} is unclear; state it in the heading, as in "
            f"{bare[0]} (km) or {bare[0]} (m)"
        )


def _without_bottoms(rows: list[Row]) -> list[Row]:
    """Some tables give each layer twice, at its top and at its bottom."""
    if "top" not in rows[0].cells:
        return rows
    bottoms = {
        row.line
        for above, row, below in zip(rows, rows[1:], rows[2:], strict=False)
        if row.number("top") == below.number("top") and all(row.text(name) == above.text(name) for name in PROPERTIES)
    }
    return [row for row in rows if row.line not in bottoms]


def _check_sizes(rows: list[Row]) -> None:
    for row, (name, (least, usual, likely)) in itertools.product(rows, _DOUBTFUL.items()):
        if name not in row.factors and 0 < row.number(name) < least:
            raise row.error(
                f"{name} {row.text(name)} is too small for {usual}; state the unit in the heading, as in "
                f"{name} ({likely})"
            )
        if row.factors.get(name, 1) > 1 and row.number(name) > LARGEST:
            raise row.error(f"{name} {row.text(name)} is too large for the unit in its heading; is it in {usual}?")
    *above, last = ([row.number(name) for name in _DOUBTFUL] for row in rows)
    if len(above) > 1 and np.allclose(last, np.sum(above, axis=0), rtol=1e-3):
        raise rows[-1].error("this row holds the totals of those above it; delete it")


def _tops(rows: list[Row]) -> list[float]:
    if "top" in rows[0].cells:
        tops = [row.number("top") for row in rows]
        if tops[0]:
            raise rows[0].error(f"the top of the first layer must be 0, not {tops[0]:g}")
        for row, (above, top) in zip(rows[1:], itertools.pairwise(tops), strict=True):
            if top <= above:
                raise row.error(f"top must be larger than the {above:g} of the layer above, not {top:g}")
        return tops
    if "thickness" not in rows[0].cells:
        raise ValueError(f"{rows[0].source} needs a column top or thickness, in {', '.join(LENGTHS)}")
    for row in rows[:-1]:  # the last layer reaches to the end of the mesh
        if row.number("thickness") <= 0:
            raise row.error(f"thickness must be positive, not {row.text('thickness')}")
    return [0.0, *itertools.accumulate(row.number("thickness") for row in rows[:-1])]
