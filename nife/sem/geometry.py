"""The metric terms and Jacobians of curved elements, computed in float64 straight into a back end's layout."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nife.sem.gll import rule
from roofline.codegen.source import render
from roofline.hardware.cpu import cpu


class Elements(Protocol):
    """What the geometry needs of a mesh."""

    order: int
    elements: int
    size: int
    points: NDArray[Any]
    connectivity: NDArray[Any]


def _run(mesh: Elements, elements: NDArray[Any], terms: NDArray[Any], *moduli: NDArray[Any]) -> NDArray[np.float64]:
    """With no term per node this only measures the quality, and with one it weighs the first of the `moduli`."""
    n, threads, quality = mesh.order + 1, cpu().threads, np.empty(mesh.elements)
    _, weights, derivative = rule(mesh.order)
    strides = np.array(terms.strides, np.int64) // terms.itemsize
    tables = (item for m in moduli for item in (m, m.shape[1] * (len(m) > 1), int(m.shape[1] > 1)))
    cpu().bind(
        render(__file__, "geometry.py.in"),
        "geometry",
        *(n, derivative, weights, mesh.points, mesh.size, mesh.connectivity, np.zeros((threads, 4 * n**3))),
        *(elements.astype(np.int64), elements.size, quality, terms, *terms.shape[1:3], strides, *tables),
        threads=threads,
    )()
    return quality


def scaled_jacobians(mesh: Elements) -> NDArray[np.float64]:
    """Per element, the least Jacobian over the lengths of the tangents: 1 for a box, below 0 if inverted."""
    one = np.ones((1, 1))
    return _run(mesh, np.arange(mesh.elements), np.empty((1, 1, 0, 1, 1, 1), np.float32), one, one)


def masses(mesh: Elements, density: NDArray[Any]) -> NDArray[np.float64]:
    """At each node of each element, the density from `per_point` times the Jacobian and the quadrature weight."""
    shares = np.empty(mesh.connectivity.shape)
    _run(mesh, np.arange(mesh.elements), shares[:, None, None], density, np.zeros((1, 1)))
    require(np.isfinite(shares).reshape(mesh.elements, -1), "the mass overflows")
    return shares


def fill_terms(
    mesh: Elements, elements: NDArray[Any], terms: NDArray[Any], lam: NDArray[Any], mu: NDArray[Any]
) -> None:
    """Write the terms of `elements[group, lane]` to `terms[group, lane, term, k, j, i]`, a view of any layout.

    An element of -1 is left out. The moduli come from `per_point`.
    """
    fits = _run(mesh, elements, terms, lam, mu)
    for element in elements[(elements >= 0) & (fits[elements] == 0)][:1]:
        raise ValueError(f"the stiffness of element {element} overflows {terms.dtype}; change the units")


def per_point(mesh: Elements, values: Any, name: str) -> NDArray[np.float64]:
    """A property of the material as an array that broadcasts to (elements, points of an element)."""
    table = np.asarray(values)
    if table.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be real numbers, not {table.dtype}")
    if table.shape == (mesh.size,):
        table = table[mesh.connectivity]
    elif table.shape not in ((), (mesh.elements,), mesh.connectivity.shape):
        raise ValueError(
            f"{name} must be a number, or have the shape ({mesh.elements},) of the elements, ({mesh.size},) of the "
            f"points or {mesh.connectivity.shape} of the connectivity, not {table.shape}"
        )
    table = np.ascontiguousarray(table, np.float64)
    table = table.reshape(len(table), -1)
    require(np.isfinite(table), f"{name} is not finite")
    return table


def require(valid: NDArray[np.bool_], fault: str) -> None:
    """Refuse values, laid out as by `per_point`, unless all are `valid`."""
    if not valid.all():
        raise ValueError(f"{fault} in element {valid.all(axis=1).argmin()}" if valid.size > 1 else fault)
