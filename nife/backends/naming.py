"""What generated kernels call their arrays and scalars."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from nife.backends.base import Volumes
from nife.physics.scheme import Constants
from nife.physics.stencils import Field, Stencil
from roofline.codegen import Expr, ordered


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


SCALARS = Constants._fields
