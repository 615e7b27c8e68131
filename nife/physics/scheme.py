"""The physics, written once: a step of SORD's scheme on a uniform mesh.

Every function takes NumPy arrays or graph symbols. A cell has the index of its lowest corner, and cells outside the
mesh have no stiffness. docs/scheme.md gives the formulas.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from roofline.codegen import shift

# A pattern names the axes along which it takes a difference; along the others it takes a sum.
Pattern = frozenset[int]
Terms = dict[Pattern, Any]
GRADIENT = tuple(Pattern({axis}) for axis in range(3))
TENSOR = ((0, 0), (1, 1), (2, 2), (1, 2), (2, 0), (0, 1))
Order = Sequence[int]  # of the three butterfly stages: any gives the same result, at a different cost
Operator = Callable[[str, list[Any]], list[Any]]


class Medium(NamedTuple):
    viscosity: Any  # at nodes: dt times the mean of gam
    mobility: Any  # at nodes: dt / mass, and 0 on a rigid face
    modulus: Any  # in cells: (lam + 2 mu) V / (4 dx)²
    shear: Any  # in cells: mu / (lam + 2 mu)


class Constants(NamedTuple):
    dt: Any
    aspect_y: Any  # dx / dy
    aspect_z: Any  # dx / dz
    hourglass: Any  # the common factor of the hourglass force
    hourglass_u: Any  # and what is left of the weights of u and v in it
    hourglass_v: Any


class Layer(NamedTuple):
    """Absorption along one axis: six profiles, then the memory, a value per component, that a step renews."""

    cell_open: Any  # 1 where undamped, 0 in the layer
    cell_gain: Any
    cell_decay: Any
    node_open: Any
    node_gain: Any
    node_decay: Any
    gradient: list[Any]
    force: list[Any]


def _stage(even: Any, odd: Any, axis: int, by: int) -> Any:
    """The sum of `even` and the difference of `odd` along an axis, added with one shift. Either may be None."""
    if even is None:
        return shift(odd, axis, by) - odd
    if odd is None:
        return shift(even, axis, by) + even
    return shift(even + odd, axis, by) + (even - odd)


def to_cells(f: Any, pattern: Pattern, order: Order = range(3)) -> Any:
    """The signed sum of a node field over the corners of each cell."""
    for axis in order:
        f = _stage(None, f, axis, 1) if axis in pattern else _stage(f, None, axis, 1)
    return f


def to_nodes(terms: Terms, order: Order = range(3)) -> Any:
    """The transpose of `to_cells`, summed over patterns."""
    return _transposed(terms, order)[Pattern()]


def _transposed(terms: Terms, axes: Order) -> Terms:
    """Some stages of `to_nodes`: the terms that are left have patterns over the other axes."""
    for axis in reversed(axes):
        rests = dict.fromkeys(pattern - {axis} for pattern in terms)
        terms = {rest: _stage(terms.get(rest), terms.get(rest | {axis}), axis, -1) for rest in rests}
    return terms


def hooke(normal: Sequence[Any], shear: Sequence[Any], modulus: Any, ratio: Any) -> list[Any]:
    """Stress in the order of TENSOR, from the normal strains and twice the shear strains."""
    mu = modulus * ratio
    twice = mu + mu
    pressure = (modulus - twice) * sum(normal)
    return [pressure + twice * strain for strain in normal] + [mu * strain for strain in shear]


def row(tensor: Sequence[Any], i: int) -> list[Any]:
    """Row `i` of a symmetric tensor stored in the order of TENSOR."""
    return [tensor[i if i == j else 6 - i - j] for j in range(3)]


def _stress(gradient: list[list[Any]], medium: Medium, c: Constants, left: Order) -> list[Any]:
    """The gradient may lack its last stage, `left`, which the two halves of a shear strain then go through as one."""
    g = [[part[0], c.aspect_y * part[1], c.aspect_z * part[2]] for part in gradient]

    def strain(i: int, j: int) -> Any:
        if i != j and left and left[0] in (i, j):
            other = i + j - left[0]
            return _stage(g[left[0]][other], g[other][left[0]], left[0], 1)
        return to_cells(g[i][i], GRADIENT[i], left) if i == j else to_cells(g[i][j] + g[j][i], Pattern(), left)

    strains = [strain(i, j) for i, j in TENSOR]
    return hooke(strains[:3], strains[3:], medium.modulus, medium.shear)


def _traction(stress: list[Any], i: int, c: Constants) -> Terms:
    x, y, z = row(stress, i)
    return dict(zip(GRADIENT, (x, c.aspect_y * y, c.aspect_z * z), strict=True))


def _stiffness(medium: Medium, c: Constants, order: Order) -> list[Any]:
    """The hourglass stiffness of cells, and twice its sum over the two cells beside a node along the last axis."""
    mu = medium.modulus * medium.shear
    cell = c.hourglass * (mu - mu * medium.shear)
    pair = shift(cell, order[2], -1) + cell
    return [cell, pair + pair]


def _hourglass_modes(f: Any, stiffness: list[Any], order: Order) -> list[Any]:
    """The four hourglass modes times their stiffness.

    Two of them differ only along the last axis, where a sum and a difference followed by their transposes just double
    a value. They skip that stage, as one mode.
    """
    a, b, last = order
    modes = [stiffness[0] * to_cells(f, Pattern({axis, last}), order) for axis in (a, b)]
    return [*modes, stiffness[1] * to_cells(f, Pattern({a, b}), (a, b))]


def _resistance(traction: Terms, modes: list[Any], order: Order, left: int = 0) -> Terms:
    """Minus the force that tractions and hourglass modes exert, with the first `left` stages of `order` still to do."""
    a, b, last = order
    terms = _transposed(traction | {Pattern({a, last}): modes[0], Pattern({b, last}): modes[1]}, [last])
    return _transposed(terms | {Pattern({a, b}): modes[2]}, order[left:2])


def _move(u: Any, v: Any, resistance: Any, medium: Medium, c: Constants) -> list[Any]:
    v = v - medium.mobility * resistance
    return [u + c.dt * v, v]


def step(
    state: Sequence[Any], medium: Medium, c: Constants, order: Order = range(3), operator: Operator | None = None
) -> list[Any]:
    """The next state, as ux, vx, uy, vy, uz, vz.

    With `operator`, each operator's name and results pass through it, so that it can keep them in memory. Without,
    stress and hourglass forces share one trip back to the nodes.
    """
    keep = operator or (lambda name, values: values)
    pairs = list(zip(state[0::2], state[1::2], strict=True))
    gradient, done = [], 3 if operator else 2
    for u, v in pairs:
        [w] = keep("viscosity", [u + medium.viscosity * v])
        gradient.append(keep("diffnc", [to_cells(w, pattern, order[:done]) for pattern in GRADIENT]))
    stress, stiffness = keep("hooke", _stress(gradient, medium, c, order[done:])), _stiffness(medium, c, order)
    moved = []
    for i, (u, v) in enumerate(pairs):
        [w] = keep("hourglass-input", [c.hourglass_u * u + c.hourglass_v * v])
        modes = keep("hourglassnc", _hourglass_modes(w, stiffness, order))
        if operator:
            [resistance] = keep("diffcn", [to_nodes(_traction(stress, i, c), order)])
            [resistance] = keep("hourglasscn", [resistance + _resistance({}, modes, order)[Pattern()]])
        else:
            resistance = _resistance(_traction(stress, i, c), modes, order)[Pattern()]
        moved += _move(u, v, resistance, medium, c)
    return keep("update", moved)


def damp(term: Any, memory: Any, gain: Any, decay: Any) -> tuple[Any, Any]:
    """A force term along a damped axis, and its next memory."""
    term = gain * term - memory
    return term, memory + decay * term


def absorbing_step(
    state: Sequence[Any], medium: Medium, c: Constants, layers: Mapping[int, Layer], order: Order = range(3)
) -> list[Any]:
    """`step` in and beside absorbing layers along the axes of `layers`, whose memory lists are renewed in place."""
    pairs = list(zip(state[0::2], state[1::2], strict=True))
    open_cell = open_node = 1
    for layer in layers.values():
        open_cell, open_node = open_cell * layer.cell_open, open_node * layer.node_open
    # Damping commutes with the stages along undamped axes, so terms go through the final ones together, both ways.
    done, left = 3 if order[2] in layers else 2, min(map(order.index, layers))
    gradient: list[list[Any]] = [[], [], []]
    for i, (u, v) in enumerate(pairs):
        for axis, pattern in enumerate(GRADIENT):
            part, rate, drag = (to_cells(f, pattern, order[:done]) for f in (u, v, medium.viscosity * v))
            if damped := layers.get(axis):
                memory = damped.cell_decay * damped.gradient[i] + damped.cell_gain * rate
                damped.gradient[i], part = memory, memory + damped.cell_open * part
            gradient[i].append(part + open_cell * drag)
    stress, stiffness = _stress(gradient, medium, c, order[done:]), _stiffness(medium, c, order)
    viscous = [c.hourglass_v * value for value in stiffness]
    moved = []
    for i, (u, v) in enumerate(pairs):
        traction = _traction(stress, i, c)
        elastic = _resistance({}, _hourglass_modes(u, stiffness, order), order, left)
        total = {pattern: open_node * c.hourglass_u * term for pattern, term in elastic.items()}
        for axis, layer in layers.items():
            [term] = _transposed({GRADIENT[axis]: traction.pop(GRADIENT[axis])}, order[left:]).values()
            term, layer.force[i] = damp(term, layer.force[i], layer.node_gain, layer.node_decay)
            total[Pattern()] = total.get(Pattern(), 0) + term
        for pattern, term in _resistance(traction, _hourglass_modes(v, viscous, order), order, left).items():
            total[pattern] = total.get(pattern, 0) + term
        moved += _move(u, v, to_nodes(total, order[:left]), medium, c)
    return moved


def reflect(u: Any, v: Any, image_before: Any, image_after: Any, sign: Any, dt: Any) -> list[Any]:
    """The next u and v of a face node that accelerates as `sign` times its image does; a sign of 0 holds it."""
    v = sign * image_after + (v - sign * image_before)
    return [u + dt * v, v]
