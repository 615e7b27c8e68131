"""Slow kernels for a GPU, with their mended twins. No kernel is `scalar` there: threads are lanes."""

from functools import partial
from typing import Any

import numpy as np

from nife.workloads.twins.on_cpu import add_by_rows, unfused_expression, unfused_laplacian
from nife.workloads.twins.pairs import PERIOD, Pair, Twins, values
from roofline.codegen.source import render
from roofline.hardware.gpu import gpu
from roofline.probes.arena import fill

BLOCK, LARGE = 256, 1 << 24  # threads, and values well beyond the L2


def source() -> str:
    return render(__file__, "kernels.cu")


def _values(shape: int | tuple[int, ...], dtype: str = "float32", seed: int = 0) -> Any:
    gpu().require(int(np.prod(shape)) * np.dtype(dtype).itemsize, "this pair")
    array = gpu().xp.empty(shape, dtype)
    fill(gpu(), array.reshape(-1), values(PERIOD, dtype, seed))
    return array


def _launch(kernel: Any, blocks: int, *arguments: Any, shared: int = 0) -> Any:
    kernel((blocks,), (BLOCK,), arguments, shared_mem=shared)
    return arguments[-1]


def _kernel(name: str, *arguments: Any, blocks: int = 0) -> partial[Any]:
    """By default it has a thread for each result."""
    n = arguments[-1].size
    return partial(_launch, gpu().kernel(source(), name), blocks or -(-n // BLOCK), np.int32(n), *arguments)


def _expression() -> Twins:
    arrays = [_values(LARGE, seed=seed) for seed in range(4)]
    return Twins(partial(unfused_expression, *arrays), _kernel("expression", *arrays))


def _laplacian() -> Twins:
    u, out = _values((4098, 4098), "float64"), _values((4096, 4096), "float64")
    return Twins(partial(unfused_laplacian, u, out), _kernel("laplacian", np.int32(4096), u, out))


def _column() -> Twins:
    table, out = _values((LARGE, 8), "float64"), _values(LARGE, "float64")
    return Twins(*(partial(np.multiply, column, 2, out=out) for column in (table[:, 0], table[:, 0].copy())))


def _records() -> Twins:
    records, out = _values((LARGE // 2, 16), "float64"), _values(LARGE // 2, "float64")
    flat, x, v = records.reshape(-1), records[:, 0].copy(), records[:, 8].copy()
    return Twins(_kernel("drift", np.int32(16), flat, flat[8:], out), _kernel("drift", np.int32(1), x, v, out))


def _uncoalesced() -> Twins:
    """The slow one gives each thread a row, as suits a CPU."""
    a, out = _values(LARGE), _values(LARGE)
    return Twins(*(_kernel("double_rows", np.int32(row), a, out, blocks=LARGE // row // BLOCK) for row in (32, 1)))


def _series() -> Twins:
    x, out = _values(LARGE), _values(LARGE)
    return Twins(_kernel("series_dividing", x, out), _kernel("series_multiplying", x, out))


def _neighbours() -> Twins:
    arguments = np.float64(0.3), _values(LARGE // 4, "float64"), _values(LARGE // 4, "float64", 1), _values(LARGE // 4)
    return Twins(_kernel("neighbours_by_distance", *arguments), _kernel("neighbours_by_square", *arguments))


def _few_blocks_streaming() -> Twins:
    arrays = [_values(LARGE, seed=seed) for seed in range(4)]
    return Twins(_kernel("expression", *arrays, blocks=gpu().multiprocessors // 2), _kernel("expression", *arrays))


def _few_blocks_computing() -> Twins:
    arrays = _values(LARGE // 4), _values(LARGE // 4)
    return Twins(_kernel("logistic", *arrays, blocks=gpu().multiprocessors // 8), _kernel("logistic", *arrays))


def _shared_memory() -> Twins:
    """The slow one asks for all the shared memory that a block may have, and uses none."""
    mended = _kernel("expression", *(_values(LARGE, seed=seed) for seed in range(4)))
    shared = mended.args[0].max_dynamic_shared_size_bytes = gpu().properties["sharedMemPerBlockOptin"]
    return Twins(partial(mended, shared=shared), mended)


def _rows() -> Twins:
    a, b, out = (_values((128, 1 << 16), "float64", seed) for seed in range(3))
    return Twins(partial(add_by_rows, a, b, out), partial(np.add, a, b, out=out))


def _waits() -> Twins:
    """The slow one waits for each kernel before it launches the next."""

    def in_turn(kernel: Any, stream: Any, a: Any, b: Any, c: Any, out: Any) -> Any:
        for i in range(len(out)):
            _launch(kernel, out.shape[1] // BLOCK, np.int32(out.shape[1]), a[i], b[i], c[i], out[i])
            if stream is not None:
                stream.synchronize()
        return out

    kernel, arrays = gpu().kernel(source(), "expression"), [_values((8, 3 << 20), seed=seed) for seed in range(4)]
    return Twins(*(partial(in_turn, kernel, stream, *arrays) for stream in (gpu().xp.cuda.get_current_stream(), None)))


PAIRS = {
    "expression": Pair("temporaries", _expression),
    "laplacian": Pair("temporaries", _laplacian),
    "column": Pair("stride", _column),
    "records": Pair("stride", _records),
    "uncoalesced": Pair("stride", _uncoalesced),
    "series": Pair("functions", _series),
    "neighbours": Pair("functions", _neighbours),
    "few blocks, streaming": Pair("threads", _few_blocks_streaming),
    "few blocks, computing": Pair("threads", _few_blocks_computing),
    "shared memory": Pair("occupancy", _shared_memory),
    "rows": Pair("overhead", _rows),
    "waits": Pair("overhead", _waits),
}
