"""The share of the mesh that one process updates."""

from typing import Any

from numpy.typing import NDArray

from nife.backends.volume import Volume
from nife.box import Box


class Subdomain:
    """A process alone, which owns all of `mesh.extent`. A subclass that owns less exchanges halos with neighbours.

    A simulation stores `owned` and, where the mesh goes on, a halo as deep as a pass has steps. A pass updates the
    nodes that neighbours need, calls `send`, updates the rest and calls `receive`. Along z, halo nodes may be
    overwritten by either update. Along x they must not be, as they and the margins may be a neighbour's own memory.
    """

    shell: tuple[int, ...] = (1, 1, 1)  # the least depth along each axis of what is updated before `send`
    sharers = 1  # subdomains of about this size that need room in the same memory

    def __init__(self, owned: Box) -> None:
        self.owned = owned

    def maximum(self, values: NDArray[Any]) -> NDArray[Any]:
        """The element-wise maximum over all subdomains."""
        return values

    def place(self, stored: Box, states: list[Volume]) -> None:
        """Told of the two state volumes before they are used, and free to give them other arrays."""

    def attach(self, stored: Box, depth: int, states: list[Volume]) -> None:
        """Told of them again once they are cleared. They hold the nodes of `stored`, with a halo `depth` deep."""

    def send(self, state: Volume) -> None:
        """Start passing on the owned nodes within the halo's depth of a neighbour."""

    def receive(self, state: Volume) -> None:
        """Finish filling the halo, edges and corners too."""
