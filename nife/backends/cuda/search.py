"""Choosing the shape of a step's thread blocks by timing some on the card at hand."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from nife.backends.tuning import Shape
from roofline.choices import fastest
from roofline.hardware.gpu import Gpu

LEAST_NODES = 1 << 21  # of a mesh that is worth a search
PLANES = {1: (64, 128), 2: (40, 48, 64, 80, 96)}  # to try besides the guess, for one step a pass and for two


def candidates(guess: Shape, steps: int) -> list[Shape]:
    """`guess` and two other kernels, each with several `planes`."""
    like = guess._replace
    if steps == 1:
        others = like(height=12, resident=1), like(height=12, resident=1, align=1)
    else:
        others = like(align=1), like(align=1, staged=0, unroll=1)
    return [shape._replace(planes=planes) for shape in (guess, *others) for planes in (guess.planes, *PLANES[steps])]


def best(
    shapes: Sequence[Shape],
    kernel: Callable[[Shape], Any],
    trial: Callable[[Shape], Callable[[], Any]],
    key: object,
    gpu: Gpu,
) -> Shape:
    """The shape whose `trial` is fastest. The answer is kept under `key`."""

    @functools.cache
    def compile_all() -> None:
        distinct = {shape._replace(planes=shapes[0].planes) for shape in shapes}
        with ThreadPoolExecutor(len(distinct)) as pool:
            list(pool.map(gpu.in_any_thread(lambda shape: kernel(shape).compile()), distinct))

    def prepare(shape: Shape) -> Callable[[], Any]:
        compile_all()
        return trial(shape)

    named = {repr(shape): shape for shape in shapes}
    prepared = {name: functools.partial(prepare, shape) for name, shape in named.items()}
    return named[fastest(key, prepared, gpu)]
