"""What generated kernels call their arrays and scalars."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from nife.backends.base import Setting, Volumes
from nife.physics.scheme import Constants
from nife.physics.stencils import Field, Stencil
from roofline.codegen import Expr, ordered

Axes = tuple[int, ...]


class Place(NamedTuple):
    """A field is `slot` of the `width` that are interleaved in the kernel's parameter `name`."""

    name: str
    width: int
    slot: int


def places(stencil: Stencil, volumes: Volumes) -> dict[Field, Place]:
    """Separate fields are named by position, so that an operator's three components share a kernel."""
    found = {}
    for k, field in enumerate(stencil.fields):
        width = volumes[field.volume].width
        name = field.volume if width > 1 else f"{'out' if field in stencil.outputs else 'in'}{k}"
        found[field] = Place(name, width, field.slot % width)
    return found


def arguments(found: dict[Field, Place], volumes: Volumes) -> list[Any]:
    """The array of each parameter."""
    return list({place.name: volumes[field.volume].array(field.slot) for field, place in found.items()}.values())


def invariants(outputs: Iterable[Expr]) -> tuple[dict[Expr, str], list[Expr]]:
    """Names for the scalars that `outputs` use, and all their nodes that are the same everywhere."""
    fixed = [node for node in ordered(outputs) if not node.varies]
    return {node: node.attr for node in fixed if node.op == "scalar"}, fixed


def cases(stencil: Stencil, layer_cases: Iterable[Axes]) -> list[Axes]:
    """The axes whose layers each loop body of a kernel serves. The first that fits runs, and the last fits anywhere."""
    return [*(layer_cases if stencil.absorbs and stencil.name == "step" else ()), (0, 1, 2)]


def interior(setting: Setting) -> dict[str, int]:
    return dict(zip(INTERIOR, (end for span in setting.interior for end in (span.start, span.stop)), strict=True))


SCALARS = Constants._fields
INTERIOR = tuple(f"{axis}_{end}" for axis in "xyz" for end in ("low", "high"))  # the ends of `Setting.interior`
