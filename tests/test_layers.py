"""Imports point one way, as docs/contributing.md says."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# From the lowest up. A part may import itself and any part in an earlier entry.
LAYERS = [
    "roofline.integers roofline.lazy roofline.profile roofline.writing",
    "roofline.codegen",
    "roofline.hardware",
    "roofline.model roofline.timing roofline.scaling roofline.tables",
    "roofline.workload roofline.gpu_activity roofline.choices",
    "roofline.counting",
    "roofline.probes",
    "roofline.device",
    "roofline.keeping roofline.call_timing roofline.relocating",
    "roofline.measuring roofline.offsetting",
    "roofline.roof_files roofline.point_files",
    "roofline.runner",
    "roofline.asv",
    "roofline.report",
    "roofline.commands",
    "roofline.__main__ roofline",
    "nife.box nife.checks",
    "nife.physics",
    "nife.backends",
    "nife.solver nife.sem",
    "nife.mpi nife.files nife.experiments",
    "nife.run nife.output_reader",
    "nife.verify",
    "nife.workloads",
    "nife.commands",
    "nife.__main__ nife",
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts.split()}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("nife", "roofline")
    for path in (ROOT / package).rglob("*.py")
}


def imports(module):
    """Every module that it names in an import, also within a function."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (name if (name := f"{node.module}.{a.name}") in MODULES else node.module for a in node.names)


IMPORTS = {module: set(imports(module)) for module in MODULES}


def part(module):
    return ".".join(module.split(".")[:2])


def test_imports_point_down_the_layers():
    upward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others & MODULES.keys()
        if part(other) != part(module) and HEIGHT[part(other)] >= HEIGHT[part(module)]
    ]
    assert not upward
    assert {part(module) for module in MODULES} == HEIGHT.keys()


def test_no_import_is_circular():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) >= MODULES.keys()


def test_only_codegen_touches_the_insides_of_numba_and_llvm():
    users = {module for module, others in IMPORTS.items() for other in others if re.match("numba|llvmlite", other)}
    users.remove("nife.workloads.twins.loops")  # users' kernels, which take only njit and prange from it
    assert {part(module) for module in users} == {"roofline.codegen"}


@pytest.mark.parametrize("name", ["solver", "solver_cases", "sem", "mpi_scaling", "paper", "mandelbrot", "backend"])
def test_roofline_names_no_workload_of_nife(name):
    sources = (ROOT / "roofline").rglob("*.py")
    assert not [path for path in sources if f'"{name}"' in path.read_text(encoding="utf-8")]
