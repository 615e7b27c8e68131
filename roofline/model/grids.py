"""How much of a GPU the launches of a call put to work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from roofline.model.printing import percent, plural, quantity, times
from roofline.profile import Grid, Profile

LOW = 1 / 3  # an occupancy at or below this seldom hides the wait for a load


class Shortfall(NamedTuple):
    share: float  # of its time that the call would need at best without this
    evidence: str
    advice: str


def _share(grids: Sequence[Grid], used: Callable[[Grid], float]) -> float:
    return sum(grid.seconds * used(grid) for grid in grids) / (sum(grid.seconds for grid in grids) or 1)


def threads(grids: Sequence[Grid]) -> Shortfall | None:
    """Fewer blocks than the GPU runs at once."""
    if not (few := next((grid for grid in grids if grid.blocks < grid.resident), None)):
        return None
    evidence = f"it launches {plural(few.blocks, 'block')} of {plural(few.threads, 'thread')}"
    return Shortfall(
        _share(grids, lambda grid: min(grid.blocks / grid.resident, 1)),
        f"{evidence}, and the GPU runs {few.resident:,} at once",
        "Divide the work among more blocks",
    )


def occupancy(grids: Sequence[Grid]) -> Shortfall | None:
    """Blocks so large that few fit on a multiprocessor."""
    if not (low := next((grid for grid in grids if grid.occupancy <= LOW), None)):
        return None
    needs = f"{plural(low.threads, 'thread')} with {low.registers} registers each"
    needs += f" and {quantity(low.shared, 'B', 2)} of shared memory" * bool(low.shared)
    return Shortfall(
        _share(grids, lambda grid: grid.occupancy if grid.occupancy <= LOW else 1),
        f"blocks of {needs} leave room for {percent(low.occupancy)} of the GPU's warps, too few to hide their waits",
        "Use fewer registers or less shared memory, or start loads earlier",
    )


def coalescing(profile: Profile) -> Shortfall | None:
    """Threads of a warp that load or store far apart, which L1 serves one line at a time."""
    if not 0 < (used := profile.accessed.total if profile.accessed else 0) < profile.uncoalesced:
        return None
    return Shortfall(
        used / (used + profile.uncoalesced),
        f"its warps touch {times(1 + profile.uncoalesced / used)} the lines that their loads and stores would fill",
        "Give neighbouring threads neighbouring elements, or pass them through shared memory",
    )
