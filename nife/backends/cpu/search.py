"""Choosing tiles and bands by timing them on the machine at hand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nife.backends.base import Sweep
from nife.backends.cpu.tiling import Cut, cut
from nife.backends.tuning import CpuTuning, cache_per_thread
from nife.backends.volume import Layout
from nife.box import Box, nodes
from roofline.choices import fastest
from roofline.hardware.cpu import cpu

LEAST_NODES = 1 << 22  # of a mesh that is worth a search
TRIAL_NODES = 1 << 25  # the trials on a larger mesh do only its first planes
TRIAL_PLANES = 32  # but this many at least
SECONDS = 1.0  # for all trials


def candidates(guess: CpuTuning, threads: int) -> list[CpuTuning]:
    """`guess`, then bands of other heights and widths, and tiles for L2 and for L3."""
    (l2, l3), chunk = cache_per_thread(threads), guess.chunk_vectors
    bands = [replace(guess, band_bytes=l2 // n, chunk_vectors=c) for n in (3, 5) for c in (chunk, 2 * chunk // 3)]
    sizes = l2 // 2, l2 * 3 // 4, max(l2, l3) * 3 // 4
    return [guess, *bands, *(replace(guess, band_bytes=0, tile_bytes=size) for size in sizes)]


def best(
    guess: CpuTuning,
    boxes: list[Box],
    layout: Layout,
    threads: int,
    steps: int,
    trial: Callable[[Cut], Sweep],
    key: object,
) -> CpuTuning:
    """The tuning under which `trial` sweeps `boxes` fastest. Meshes of about one size and `key` share the answer."""
    tunings: dict[str, CpuTuning] = {}
    cuts: dict[str, Cut] = {}
    for tuning in candidates(guess, threads):
        if (found := cut(boxes, layout, threads, steps, tuning)) not in cuts.values():
            name = tuning.to_json()
            tunings[name], cuts[name] = tuning, found

    def prepare(name: str) -> Callable[[], object]:
        found = cuts[name]
        if nodes(boxes) > TRIAL_NODES:
            found = _shortened(found, min(max(TRIAL_NODES / nodes(boxes), TRIAL_PLANES / layout.shape[0]), 1))
        return partial(trial(found).calls[0], 0)

    size = *(n.bit_length() for n in layout.shape[:2]), layout.blocks, layout.lanes
    return tunings[
        fastest((key, size, threads, steps), {name: partial(prepare, name) for name in cuts}, cpu(), SECONDS)
    ]


def _shortened(found: Cut, share: float) -> Cut:
    """The same tiles, squeezed along x to a `share` of the planes."""
    spans = (range(int(x.start * share), int(x.stop * share)) for x, _, _ in found.tiles)
    return found._replace(tiles=[(x, y, z) for x, (_, y, z) in zip(spans, found.tiles, strict=True) if x])
