"""Every CUDA kernel is generated, and compiled for Turing, Ampere and Hopper, without a GPU."""

import functools
import itertools
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import nvrtc
import pytest

from nife.backends import naming
from nife.backends.cuda import search
from nife.backends.cuda import source as solver_source
from nife.backends.tuning import GpuTuning as SolverTuning
from nife.backends.tuning import gpu_tuning_for
from nife.mpi import packing
from nife.physics import stencils
from nife.physics.scheme import Constants
from nife.sem import gpu_source, on_cupy
from nife.sem.gll import ORDERS
from nife.sem.tuning import GpuTuning
from nife.solver import points
from nife.workloads.arrays import mandelbrot
from nife.workloads.twins import on_gpu
from roofline.codegen import source as templates
from roofline.codegen import typed
from roofline.codegen.ptx.instrumenting import instrument
from roofline.device import gpu_fusion, rules
from roofline.device.cuda_functions import DIALECT
from roofline.device.storage import Layout
from roofline.device.terms import Program
from roofline.probes import copies, gpu_operations, kernels

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SHARED_BYTES = {"sm_75": 64 << 10, "sm_80": 163 << 10, "sm_90": 227 << 10}  # the most that a block may have
PRECISIONS = np.dtype("float32"), np.dtype("float64")
ASSEMBLED = {
    "cubic step, float32, 2 a pass, whole=True",
    "absorbing step, float32, 1 a pass, whole=True",
    "cubic step, float64, 1 a pass, whole=True",
}
SEPARATE = defaultdict(lambda: SimpleNamespace(width=1))  # volumes in which each field has an array of its own


@functools.cache
def all_stencils():
    found = {}
    for cells, aspects in ("cubic", (1, 1)), ("oblong", (1.1, 0.9)), ("absorbing", (1, 1)):
        constants, absorbs = Constants(0.01, *aspects, 0.1, 1, 0.02), cells == "absorbing"
        for k, stencil in enumerate(stencils.operators(constants, (0, 1, 2), absorbs)):
            found[f"{cells} {stencil.name} {k}"] = stencil
        found[f"{cells} step"] = stencils.fused(constants, (0, 1, 2), absorbs)
    return found


@functools.cache
def kernel(key, dtype, steps, whole):
    stencil = all_stencils()[key]
    places = naming.places(stencil, SEPARATE)
    return solver_source.Kernel(stencil, places, dtype.name, steps, whole, SolverTuning.layer_cases)


def solver(shared):
    tuning = gpu_tuning_for(50 << 20, 75 if shared == SHARED_BYTES["sm_75"] else 80, 2)
    for dtype in PRECISIONS:
        yield f"reflect {dtype}", solver_source.reflect_source(dtype.name)
        by_word = getattr(tuning, dtype.name).fused._replace(unaligned=True)
        yield f"unaligned {dtype}", kernel("cubic step", dtype, 1, True).lowered(by_word).source
        for key, stencil in all_stencils().items():
            # Beyond the plain step, `whole` changes one condition, so one value of it serves each kernel.
            wholes = (True, False) if key == "cubic step" else (True,)
            passes = itertools.product((1, 2), wholes) if stencil.name == "step" else [(1, True)]
            for steps, whole in passes:
                made, guess = kernel(key, dtype, steps, whole), tuning.shape(stencil, dtype, steps)
                for shape in search.candidates(guess, steps) if stencil.name == "step" else [guess]:
                    assert made.lowered(made.fitted(shape, shared)).shared <= shared, key
                yield f"{key}, {dtype}, {steps} a pass, {whole=}", made.lowered(made.fitted(guess, shared)).source


def traces_and_halos(_):
    for module, dtype in itertools.product((points, packing), PRECISIONS):
        yield f"{module.__name__} {dtype}", module.cuda_source(dtype)


def spectral_elements(shared):
    limits, tuning = {"regsPerMultiprocessor": 65536, "sharedMemPerBlockOptin": shared}, GpuTuning()
    for order, indirect, dtype in itertools.product(ORDERS, (False, True), PRECISIONS):
        block = on_cupy.block_size(order, dtype, limits, tuning)
        yield f"{order=} {indirect=} {dtype}", gpu_source.source(order, indirect, dtype, *block, tuning)


def probes(_):
    for name, streaming in itertools.product(kernels.KERNELS, (False, True)):
        yield f"{name} {streaming=}", kernels.gpu_stream(name, streaming)
    for name, dtype in itertools.product(kernels.CHAINS, PRECISIONS):
        yield f"{name} {dtype}", kernels.gpu_chains(name, dtype.name, 8)
    for dtype in PRECISIONS:
        yield f"functions {dtype}", gpu_operations.functions_source(dtype.name)
    yield "tally", gpu_operations.tally_source()
    yield "periodic", kernels.gpu_periodic()
    yield "twins", on_gpu.source()
    for dtype in PRECISIONS:
        yield f"copies {dtype}", copies.gpu_copies(dtype.name)
    yield "mandelbrot", mandelbrot.source("gpu")


def every_operation(dtype):
    """A chain of all the operations that fuse in `dtype`, on an array and a scalar."""
    array, number = typed.leaf("symbol", 1, dtype), typed.leaf("scalar", 2, dtype)
    value = array
    for op in sorted({key.split()[0] for key in DIALECT.operations} - {"cast", "nonzero"}):
        count = 3 if op == "where" else getattr(np, op).nin
        try:
            rule = rules.resolve(op, *[dtype] * count)
        except TypeError:  # NumPy has no such loop
            continue
        if gpu_fusion.fuses(rule) and rules.FUSED.issuperset(rule.inputs):
            args = map(typed.cast, (value, number, array), rule.inputs)
            value = typed.cast(typed.operation(op, args, rule.output), dtype)
    return value, [array, number]


def fusion(_):
    for dtype in sorted(rules.FUSED, key=str):
        dense = Layout(dtype, (1001,), (dtype.itemsize,), True)
        yield str(dtype), gpu_fusion.lower(Program(*every_operation(dtype), [dense, dense, None], False))[0]
    dtype = PRECISIONS[0]
    for name, shape, strides in [
        ("transposed", (64, 64), (4, 256)), ("broadcast", (64, 64), (4, 0)), ("long", (1 << 26, 64), (256, 4)),
    ]:  # fmt: skip
        steps = [Layout(dtype, shape, strides, True), np.float32, (rules.resolve("add", dtype, dtype), 0, 1)]
        yield name, gpu_fusion.lower(Program.of(steps, Layout(dtype, shape, (256, 4), True), False))[0]


FAMILIES = [solver, traces_and_halos, spectral_elements, probes, fusion]


@pytest.mark.parametrize("architecture", SHARED_BYTES)
@pytest.mark.parametrize("family", FAMILIES)
def test_kernels_compile(family, architecture):
    names = {source: name for name, source in family(SHARED_BYTES[architecture])}
    assert names

    def errors(source):
        """The solver's kernels share their inline assembly, so for speed most stop at PTX."""
        assembled = family is not solver or names[source] in ASSEMBLED
        return nvrtc.errors(source, architecture if assembled else architecture.replace("sm", "compute"))

    assert family is not solver or ASSEMBLED.issubset(names.values())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        logs = pool.map(errors, names)
    assert not {name: log for name, log in zip(names.values(), logs, strict=True) if log}


@pytest.mark.parametrize(("family", "name"), [(solver, "sweep"), (spectral_elements, "forces")])
def test_kernels_assemble_with_counters(family, name):
    source = next(text for key, text in family(SHARED_BYTES["sm_90"]) if "2 a pass" in key or "order=4" in key)
    assert not nvrtc.assembly_errors(instrument(nvrtc.ptx(source, "compute_90"), name, 6, stamps=True).ptx)


def test_an_instruction_that_the_architecture_lacks_is_an_error():
    source = '__global__ void f(char* p) { asm volatile("cp.async.bulk.prefetch.L2.global [%0], 16;" :: "l"(p)); }'
    assert "sm_90" in nvrtc.errors(source, "sm_80")
    assert not nvrtc.errors(source, "sm_90")


def test_no_template_is_left_out(monkeypatch):
    used, read = set(), templates._template

    def noting(beside, name):
        used.add(Path(beside).resolve().with_name(name))
        return read(beside, name)

    monkeypatch.setattr(templates, "_template", noting)
    for cached in kernel, gpu_source.source, kernels.gpu_stream:
        cached.cache_clear()
    for family in FAMILIES:
        list(family(SHARED_BYTES["sm_90"]))
    files = [path.resolve() for package in ("nife", "roofline") for path in (ROOT / package).rglob("*.*")]
    assert {path for path in files if path.suffix in (".cu", ".cuh")} == {p for p in used if p.suffix != ".in"}
    inline = {path.name for path in files if path.suffix == ".py" and "__global__" in path.read_text(encoding="utf-8")}
    assert inline == {"signatures.py"}  # which reads users' kernels; ours belong in template files
