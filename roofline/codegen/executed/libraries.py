"""The functions outside a module that its code may call: what they cost, and what memory they touch."""

import re
from typing import NamedTuple

# Numba's runtime and Python's, which do no arithmetic on data.
HARMLESS = re.compile(
    r"llvm\.|NRT_|nrt_|_?Py|numba_(?!x|ez_|poisson)|printf$|puts$|putchar$|snprintf$|memcmp$|bcmp$|strlen$|sched_yield$"
    r"|usleep$|(get|set)_(num_threads|thread_id|parallel_chunksize|sched_size)$|(de)?allocate_sched$|do_scheduling_"
)
ITEM_SIZES = {"s": 4, "d": 8, "c": 8, "z": 16}  # by BLAS's letter, which is each routine's first argument
REFUSED = {
    "numba_ez_rgeev": "linalg.eig",
    "numba_ez_cgeev": "linalg.eig",
    "numba_ez_xxxevd": "linalg.eigh",
    "numba_ez_gesdd": "linalg.svd",
    "numba_ez_gelsd": "linalg.lstsq",
    "numba_poisson_ptrs": "random.poisson",
}


class Routine(NamedTuple):
    """A product such as "m n" is of the arguments with those names; `p` is the lesser of `m` and `n`."""

    name: str
    parameters: str
    flops: dict[str, float]  # for real numbers: a coefficient for each product
    reads: dict[str, str]  # the elements behind each pointer
    writes: dict[str, str]


ROUTINES = {
    "numba_xxdot": Routine("matmul", "kind _ n x y out", {"n": 2}, {"x": "n", "y": "n"}, {"out": ""}),
    "numba_xxnrm2": Routine("matmul", "kind n x step out", {"n": 2}, {"x": "n step"}, {"out": ""}),
    "numba_xxgemv": Routine("matmul", "kind trans m n _ a _ x _ y", {"m n": 2}, {"a": "m n", "x": "n"}, {"y": "m"}),
    "numba_xxgemm": Routine(
        "matmul", "kind _ _ m n k _ a _ b _ _ c _", {"m n k": 2}, {"a": "m k", "b": "k n"}, {"c": "m n"}
    ),
    "numba_xxgetrf": Routine("factorisation", "kind m n a _ _", {"n n n": 2 / 3}, {"a": "m n"}, {"a": "m n"}),
    "numba_ez_xxgetri": Routine("factorisation", "kind n a _ _", {"n n n": 4 / 3}, {"a": "n n"}, {"a": "n n"}),
    "numba_xxpotrf": Routine("factorisation", "kind _ n a _", {"n n n": 1 / 3}, {"a": "n n"}, {"a": "n n"}),
    "numba_xgesv": Routine(
        "factorisation",
        "kind n k a _ _ b _",
        {"n n n": 2 / 3, "n n k": 2},
        {"a": "n n", "b": "n k"},
        {"a": "n n", "b": "n k"},
    ),
    "numba_ez_geqrf": Routine(
        "factorisation", "kind m n a _ _", {"m n p": 2, "p p p": -2 / 3}, {"a": "m n"}, {"a": "m n"}
    ),
    "numba_ez_xxgqr": Routine(
        "factorisation", "kind m n _ a _ _", {"m n n": 2, "n n n": -2 / 3}, {"a": "m n"}, {"a": "m n"}
    ),
}
