"""Material from a table of flat layers, stacked from z = 0 towards larger z."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.physics.problem import PROPERTIES
from roofline.tables import Row, read_table, read_text

_NAMES = {
    "top": ("top", "depth", "z", "top_depth", "depth_to_top", "z_top"),
    "thickness": ("thickness",),
    "rho": ("rho", "density"),
    "vp": ("vp",),
    "vs": ("vs",),
    "gam": ("gam", "gamma", "viscosity"),
}
_UNITS = {"top": ("m",), "thickness": ("m",), "rho": ("kg_m3", "kg_m_3", "kg_m³"), "vp": ("m_s",), "vs": ("m_s",)}
_ALIASES = {
    spelling: column
    for column, names in _NAMES.items()
    for name in names
    for spelling in (name, *(f"{name}_{unit}" for unit in _UNITS.get(column, ())))
}


def read_layers(path: Path, cells: int, dz: float) -> dict[str, NDArray[Any]]:
    """Each property of the table as a (1, 1, cells) array. A cell belongs to the layer that holds its centre."""
    try:
        rows = read_table(path, ("rho", "vp", "vs"), ("top", "thickness", "gam"), _ALIASES)
    except ValueError as error:
        if unit := re.search(r"km/s|g/c[cm]", read_text(path), re.IGNORECASE):
            raise ValueError(f"{error}; give m, m/s and kg/m³, not {unit[0]}") from error
        raise
    tops, centres = _tops(rows), (np.arange(cells) + 0.5) * dz
    layer = np.searchsorted(tops, centres, side="right") - 1
    if missed := sorted(set(range(layer[-1])) - set(layer.tolist())):
        raise rows[missed[0]].error(
            f"this layer is {np.diff(tops)[missed[0]]:g} m thick and holds no cell centre at a spacing of {dz:g} m; "
            "give depths in metres, and merge layers that are thinner than a cell"
        )
    names = [name for name in PROPERTIES if any(name in row.cells for row in rows)]
    return {name: np.array([row.number(name) for row in rows])[layer].reshape(1, 1, -1) for name in names}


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
        raise ValueError(f"{rows[0].source} needs a column top or thickness, in metres")
    for row in rows[:-1]:  # the last layer reaches to the end of the mesh
        if row.number("thickness") <= 0:
            raise row.error(f"thickness must be positive, not {row.text('thickness')}")
    return [0.0, *itertools.accumulate(row.number("thickness") for row in rows[:-1])]
