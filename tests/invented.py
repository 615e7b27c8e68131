"""Invented results in the shape of a full run, for testing what reads and draws them."""

import itertools

from roofline.model import Ceiling, Roof
from roofline.roof_files import to_dict
from roofline.runner import journal

SIZES = (37, 61, 73, 85, 109, 133, 200)


def roof(scale=1.0, device="cpu"):
    rates = [("read", "L1", 400), ("read", "L2", 200), ("read", "L3", 120), ("update", "DRAM", 50)]
    rates += [("triad", "DRAM", 40), ("FMA", "float32", 200), ("GEMM", "float32", 180), ("add", "float32", 100)]
    rates += [("FMA", "float64", 100), ("GEMM", "float64", 88)]
    ceilings = [Ceiling(name, level, scale * rate * 1e9 * n / 2, n) for name, level, rate in rates for n in (1, 2)]
    sweep = tuple(Ceiling("read", "L1", 1e12 / power, n, 0, 2**power) for power in range(14, 29) for n in (1, 2))
    capacity = {"L1": 2**16, "L2": 2**20, "L3": 2**25}
    return Roof.over(ceilings, capacity=capacity, sweep=sweep, name="Test Chip", device=device, threads=2)


def case(workload, seconds=1.0, flops=1e9, size=1e9, items=0, details=None, spread=0.02, **axes):
    figures = {"seconds": seconds, "best": seconds * (1 - spread / 2), "spread": spread, "samples": 5}
    figures |= {"q25": seconds * (1 - spread / 4), "q75": seconds * (1 + spread / 4)}
    counts = {"flops": flops, "bytes": size, "working_set": size, "items": items, "dtype": "float32"}
    axes = {name.rstrip("_"): value for name, value in axes.items()}
    where = {"device": "cpu", "threads": axes.get("threads", 1 if axes.get("cores") == "one" else 2)}
    return {"workload": workload, "axes": axes, "status": "ok", "details": details or {}} | figures | counts | where


def solver(sizes=SIZES):
    kinds = [("numpy", "operators", 3e6, 2400), ("numba", "operators", 3e7, 900)]
    kinds += [("numba", "fused", 4e8, 64), ("numba", "blocked", 5e8, 20)]
    for (backend, variant, rate, traffic), size in itertools.product(kinds, sizes):
        n, axes = 4 * size**3, {"backend": backend, "variant": variant, "size_": size}
        details = {"steps": 4, "one_pass_bytes": 64 * n}
        yield case("solver", n / rate * size**0.1, 250 * n, traffic * n, n, details, **axes) | {"working_set": 16 * n}


def everything():
    yield from solver()
    for threads in 1, 2:
        yield case("solver_threads", 1 / threads**0.9, items=2e8, threads=threads)
    for backend, steps in ("numpy", 5), ("numba", 100):
        for size in SIZES:
            yield case("paper", size**3 / 1e6, details={"steps": steps}, backend=backend, size_=size)
        for operator, phase in ("strain", "stress"), ("force", "acceleration"), ("upload", "transfer"):
            details = {"phase": phase, "size": 200}
            yield case("operators", len(operator) / steps, details=details, backend=backend, operator=operator)
    for side in "problem", "cube":
        yield case(
            "solver_cases", items=2e8, details={"chosen": "fused"}, backend="numba", problem="float64", side=side
        )
    curves = itertools.product(("cache", "DRAM"), ("store", "load", "both"), ("plain", "peeled", "staged"), range(33))
    for memory, access, variant, offset in curves:
        seconds, details = 1.3 if offset % 8 and variant == "plain" else 1, {"word": 4, "line": 64, "sector": 32}
        yield case("offsets", seconds, 0, details=details, memory=memory, access=access, variant=variant, offset=offset)
    for memory, distance in itertools.product(("cache", "DRAM"), (0, 64, 256, 1024, 2048)):
        yield case("aliasing", 0.1 + 1 / (10 + distance), memory=memory, kernel="copy", distance=distance)
    counts = {"paper_flops": 48150, "paper_bytes": 10620, "element_flops": 30000, "element_bytes": 9000}
    for order, cores in itertools.product((2, 4, 8), ("one", "all")):
        yield case("sem_peak", 0.6 if cores == "one" else 0.3, 3e10 + order * 1e9, order=order, cores=cores)
        for access, (width, seconds) in itertools.product(("direct", "indirect"), (("scalar", 4), ("256", 0.8))):
            axes = {"order": order, "access": access, "width": width, "cores": cores}
            yield case("sem", seconds, 3e10, 9e9 / order**0.3 * len(access) / 6, 1e6, counts, **axes)
    for order, access, threads in itertools.product((2, 4, 8), ("direct", "indirect"), (1, 2)):
        yield case("sem_scaling", order * len(access) / threads, items=1e7, order=order, access=access, threads=threads)
    for ordering in "natural", "shuffled", "rcm":
        yield case("sem_ordering", len(ordering), items=1e7, ordering=ordering)
    for size, method in itertools.product((1024, 2**26), ("fused", "eager", "numexpr", "triad")):
        yield case("expression", size * len(method) / 1e10, 9 * size, 16 * size, size_=size, method=method)
    for size, method, scope in itertools.product((1024, 2048, 4096), ("scalar", "simd"), ("kernel", "total")):
        yield case("mandelbrot", len(method) / 50, 1e10, 1e8, size_=size, method=method, scope=scope)
    for ranks, mode, workers in itertools.product((1, 2), ("strong", "weak"), ("threads", "ranks")):
        details = {"side": 128, "halo_bytes": 24, "grid": f"{ranks}×1×1"}
        yield case("mpi_scaling", ranks**-0.9, items=1e8, details=details, ranks=ranks, mode=mode, workers=workers)
    for message in 8, 2**21:
        details = {"library": "MPI", "route": "one host"}
        yield case("mpi_link", 1e-5 + message / 5e9, 0, message, details=details, message=message)


def write(folder, cases, machine="box", commit="a" * 40, committed=1e9, scale=1.0):
    cases = list(cases)
    planned = {name: sum(one["workload"] == name for one in cases) for name in {one["workload"] for one in cases}}
    path = journal.start(folder, journal.Origin(machine, commit, committed), planned)
    for record in {"device": "cpu", "roof": to_dict(roof(scale))}, *cases:
        journal.append(path, record)
    return path
