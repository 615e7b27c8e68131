"""The source of the GPU kernel: a block to a group of elements, and a thread to a line of nodes."""

import functools

import numpy as np

from nife.sem import graphs
from nife.sem.physics import TERMS
from nife.sem.tuning import GpuTuning
from roofline.codegen.source import CUDA, indent, render, with_real
from roofline.integers import round_up

# The bits of a thread's role. Bit k: it is the first to reach its k-th point, so it stores instead of adding. GIVES: it
# hands its sums to the next thread. TAKES: it adds those of the previous one. From ROUND up: its round of assembly.
GIVES, TAKES, ROUND = 1 << 9, 1 << 10, 1 << 11


def pitch(order: int, size: int) -> int:
    """The values from one term to the next: one for each thread, in whole warps."""
    return round_up(size * (order + 1) ** 2, 32)


def _line(order: int, transposed: bool) -> str:
    """In place: the first output needs every input, so the first write follows the last read."""
    places = [f"v[{i} * stride]" for i in range(order + 1)]
    return indent(graphs.spelled(graphs.line(order, transposed), CUDA, places, [f"{at} = {{}};" for at in places]))


def _stress() -> str:
    slopes = [
        f"{axis}[{c} * {stride}]" for axis, stride in (("x", "FIELD"), ("y", "FIELD"), ("z", "N")) for c in range(3)
    ]
    terms = [f"g[{term}]" for term in (*range(TERMS), *range(9))]
    return indent(graphs.spelled(graphs.point(), CUDA, slopes + terms, [f"{at} = {{}};" for at in slopes]))


@functools.cache
def source(order: int, indirect: bool, dtype: np.dtype, size: int, blocks: int, tuning: GpuTuning) -> str:
    """For groups of `size` elements, with registers for `blocks` blocks on a multiprocessor."""
    code = render(
        __file__,
        "forces.cu",
        n=order + 1,
        size=size,
        terms=TERMS,
        depth=2 if order <= tuning.deep_order else 1,
        lookahead=tuning.lookahead,
        pitch=pitch(order, size),
        gives=GIVES,
        takes=TAKES,
        round=ROUND,
        blocks=blocks,
        indirect=str(indirect).lower(),
        derive=_line(order, False),
        transpose=_line(order, True),
        stress=_stress(),
    )
    return with_real(dtype, code)
