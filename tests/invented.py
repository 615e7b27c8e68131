"""Invented results, for tests that need figures whose right answer is known."""

import itertools

from typer.testing import CliRunner

from roofline.commands.console import application
from roofline.model import Ceiling, Roof
from roofline.report.sheets import gather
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
    named = {"workload": workload, "axes": axes, "device": "cpu", "status": "ok", "details": details or {}}
    return named | figures | counts | where


def solver(sizes=SIZES):
    kinds = [("numpy", "operators", 3e6, 2400), ("numba", "operators", 3e7, 900)]
    kinds += [("numba", "fused", 4e8, 64), ("numba", "blocked", 5e8, 20)]
    for (backend, variant, rate, traffic), size in itertools.product(kinds, sizes):
        n, axes = 4 * size**3, {"backend": backend, "variant": variant, "size_": size}
        details = {"steps": 4, "one_pass_bytes": 64 * n}
        yield case("solver", n / rate * size**0.1, 250 * n, traffic * n, n, details, **axes) | {"working_set": 16 * n}


def offsets():
    curves = itertools.product(("cache", "DRAM"), ("store", "load", "both"), ("plain", "peeled", "staged"), range(33))
    for memory, access, variant, offset in curves:
        seconds, details = 1.3 if offset % 8 and variant == "plain" else 1, {"word": 4, "line": 64, "sector": 32}
        yield case("offsets", seconds, 0, details=details, memory=memory, access=access, variant=variant, offset=offset)


def write(folder, cases, machine="box", commit="a" * 40, committed=1e9, scale=1.0):
    cases = list(cases)
    planned = {name: sum(one["workload"] == name for one in cases) for name in {one["workload"] for one in cases}}
    path = journal.start(folder, journal.Origin(machine, commit, committed), planned)
    for record in {"device": "cpu", "roof": to_dict(roof(scale))}, *cases:
        journal.append(path, record)
    return path


def compare(folder, *arguments):
    return CliRunner().invoke(application("roofline"), ["compare", "--results", str(folder), *map(str, arguments)])


def view(folder, heading):
    """The only sheet in `folder`, as the study of that heading sees it."""
    [sheet], _ = gather(folder)
    return next(view for study, view in sheet.views.items() if study.heading == heading)
