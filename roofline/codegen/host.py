"""The processor that LLVM compiles for. LLVM is loaded only when it is asked."""

import os

CACHE_LINE = 64  # bytes
# Polls, of 15 to 60 ns, before a waiting thread starts to sleep. It never yields instead, since a busy process would
# then keep the core for a whole time slice.
SPINS = 12000


def overrides() -> list[str]:
    """The variables that make Numba compile for another processor than this one."""
    names = "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX"
    return [f"{name}={os.environ[name]}" for name in names if name in os.environ]


def _features() -> set[str]:
    if overrides():
        from numba.core import codegen, config

        given = vars(config)["CPU_FEATURES"]
        text = codegen.get_host_cpu_features() if given is None else given
    else:
        from llvmlite.binding import get_host_cpu_features

        text = get_host_cpu_features().flatten()
    return set(text.split(","))


def vector_bits() -> int:
    features = _features()
    return 512 if {"+avx512f", "+avx"} <= features else 256 if "+avx" in features else 128


def target() -> str:
    """The processor's name and features."""
    from llvmlite.binding import get_host_cpu_name

    return " ".join([get_host_cpu_name(), *sorted(_features()), *overrides()])
