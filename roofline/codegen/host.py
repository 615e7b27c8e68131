"""The processor that LLVM compiles for. LLVM is loaded only when it is asked."""

CACHE_LINE = 64  # bytes


def vector_bits() -> int:
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    return 512 if features.get("avx512f") else 256 if features.get("avx") else 128


def target() -> str:
    """The processor's name and features."""
    from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

    return f"{get_host_cpu_name()} {get_host_cpu_features().flatten()}"
