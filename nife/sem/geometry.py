"""The metric terms and Jacobians of curved elements, computed in float64 straight into a back end's layout."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nife.sem.gll import rule
from roofline.hardware.cpu import cpu

if TYPE_CHECKING:
    from nife.sem.mesh import Mesh

_SOURCE = """
from math import isfinite, sqrt

from numba.extending import register_jitable

from roofline.codegen.simd import fma, lane, load, offset, splat


@register_jitable
def tangent(local, derivative, row, start, stride, n):
    xyz = splat(0.0, 4)
    for m in range(n):
        xyz = fma(splat(derivative[row * n + m], 4), load(local, 4 * (start + m * stride), 4), xyz)
    return lane(xyz, 0), lane(xyz, 1), lane(xyz, 2)


@register_jitable
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@register_jitable
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def geometry(
    thread, threads, n, derivative, weights, points, size, connectivity, scratch, elements, count, quality,
    out, groups, lanes, strides, lam, lam_element, lam_point, mu, mu_element, mu_point,
):
    local = offset(scratch, thread * 4 * n * n * n)
    for place in range(count * thread // threads, count * (thread + 1) // threads):
        element = elements[place]
        if element < 0:
            continue
        first = element * n * n * n
        for p in range(n * n * n):
            for c in range(3):  # relative to a corner, so that far-away origins cost no digits
                local[4 * p + c] = points[c * size + connectivity[first + p]] - points[c * size + connectivity[first]]
        worst = 1.0
        base = place // lanes * strides[0] + place % lanes * strides[1]
        for k in range(n):
            for j in range(n):
                for i in range(n):
                    p = (k * n + j) * n + i
                    a = tangent(local, derivative, i, p - i, 1, n)
                    b = tangent(local, derivative, j, p - j * n, n, n)
                    c = tangent(local, derivative, k, p - k * n * n, n * n, n)
                    normals = cross(b, c), cross(c, a), cross(a, b)
                    jacobian = dot(a, normals[0])
                    if groups == 0:
                        worst = min(worst, jacobian and jacobian / sqrt(dot(a, a) * dot(b, b) * dot(c, c)))
                        continue
                    at, step = base + k * strides[3] + j * strides[4] + i * strides[5], strides[2]
                    inverse, volume = 1 / jacobian, jacobian * weights[i] * weights[j] * weights[k]
                    for normal in normals:
                        out[at], out[at + step] = normal[0] * inverse, normal[1] * inverse
                        out[at + 2 * step] = normal[2] * inverse
                        at += 3 * step
                    out[at] = volume * lam[element * lam_element + p * lam_point]
                    out[at + step] = volume * mu[element * mu_element + p * mu_point]
                    if not isfinite(out[at] + out[at + step]):
                        worst = 0.0
        quality[element] = worst
"""


def _run(mesh: "Mesh", elements: NDArray[Any], terms: NDArray[Any], *moduli: NDArray[Any]) -> NDArray[np.float64]:
    n, threads, quality = mesh.order + 1, cpu().threads, np.empty(mesh.elements)
    _, weights, derivative = rule(mesh.order)
    strides = np.array(terms.strides, np.int64) // terms.itemsize
    tables = (item for m in moduli for item in (m, m.shape[1] * (len(m) > 1), int(m.shape[1] > 1)))
    cpu().bind(
        _SOURCE,
        "geometry",
        *(n, derivative, weights, mesh.points, mesh.size, mesh.connectivity, np.zeros((threads, 4 * n**3))),
        *(elements.astype(np.int64), elements.size, quality, terms, *terms.shape[:2], strides, *tables),
        threads=threads,
    )()
    return quality


def scaled_jacobians(mesh: "Mesh") -> NDArray[np.float64]:
    """Per element, the least Jacobian over the lengths of the tangents: 1 for a box, below 0 if inverted."""
    one = np.ones((1, 1))
    return _run(mesh, np.arange(mesh.elements), np.empty((0, 1, 1, 1, 1, 1), np.float32), one, one)


def fill_terms(mesh: "Mesh", elements: NDArray[Any], terms: NDArray[Any], lam: NDArray[Any], mu: NDArray[Any]) -> None:
    """Write the terms of `elements[group, lane]` to `terms[group, lane, term, k, j, i]`, a view of any layout.

    An element of -1 is left out. The moduli come from `per_point`.
    """
    fits = _run(mesh, elements, terms, lam, mu)
    for element in elements[(elements >= 0) & (fits[elements] == 0)][:1]:
        raise ValueError(
            f"the material times the volume of element {element} overflows {terms.dtype}; change the units"
        )


def per_point(mesh: "Mesh", values: Any, name: str) -> NDArray[np.float64]:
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
