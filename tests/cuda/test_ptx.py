"""Reading and instrumenting PTX, which needs no GPU."""

import functools
from collections import Counter
from pathlib import Path

import numpy as np
import nvrtc
import pytest

from roofline.codegen.ptx import revisits
from roofline.codegen.ptx.accesses import access
from roofline.codegen.ptx.arithmetic import flops
from roofline.codegen.ptx.instrumenting import instrument
from roofline.codegen.ptx.parsing import Function, UnsupportedPtx, parse, variables


def module(body, before=""):
    return (
        f".version 8.5\n.target sm_90a\n.address_size 64\n{before}\n.visible .entry k(.param .u64 p)\n{{\n{body}\n}}\n"
    )


def function(body):
    return next(part for part in parse(module(body)) if isinstance(part, Function))


def counted(body):
    total = Counter()
    for done in flops(function(body)).values():
        for kind, count in done.items():
            total[f"{kind.name} {kind.dtype}"] += count
    return total


@functools.cache
def samples():
    return nvrtc.ptx((Path(__file__).parent / "counted.cu").read_text(), "compute_90", "-lineinfo")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@!%p1 fma.rn.ftz.f32 a, b, c, d;", {"fma float32": 2}),
        ("sub.f64 a, b, c; max.NaN.f64 a, b, c;", {"add float64": 2}),
        ("{ fma.rn.f16x2 a, b, c, d;\n} mul.rn.bf16 a, b, c;", {"fma float16": 4, "multiply bfloat16": 1}),
        ("add.s32 a, b, c; neg.f32 a, b; cvt.rn.f32.f64 a, b; setp.lt.f32 p, a, b; // add.f32 a, b, c;", {}),
        ("ex2.approx.ftz.f32 a, b; div.full.f32 a, b, c;", {"exp2 float32": 1, "divide float32": 1}),
        ("div.rn.f32 a, b, c;", {"divide float32": 1, "fma float32": 9}),
        ("sqrt.rn.f64 a, b;", {"sqrt float64": 1, "fma float64": 9, "multiply float64": 3}),
        ("red.global.add.noftz.v2.bf16x2 [a], {b, c};", {"add bfloat16": 4}),
        ("mul.f32 t, a, b; add.f32 u, t, c;", {"fma float32": 2}),
        ("mul.f32 t, a, b; add.f32 u, t, c; sub.f32 v, d, t;", {"fma float32": 4}),
        ("mul.f32 t, a, b; mul.f32 u, a, c; add.f32 v, t, u;", {"fma float32": 2, "multiply float32": 1}),
        ("mul.f32 t, a, b; add.f32 u, t, c; st.f32 [p], t;", {"multiply float32": 1, "add float32": 1}),
        ("mul.rn.f32 t, a, b; add.rn.f32 u, t, c;", {"multiply float32": 1, "add float32": 1}),
        ("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {a}, {b}, {c}, {d};", {"matmul bfloat16": 128}),
        ("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {a}, {b}, {c}, {d};", {"matmul float64": 16}),
        ("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {a}, {b}, {c}, {d};", {"matmul float16": 64}),
        ("mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {a}, {b}, {c}, {d}, e, 0;", {"matmul float16": 128}),
        ("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {a}, {b}, {c}, {d};", {}),
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {a}, {b}, {c}, {d};", {"matmul float16": 256}),
        ("wgmma.mma_async.sync.aligned.m64n128k8.f32.tf32.tf32 {a}, b, c, p, 1, 1;", {"matmul tf32": 1024}),
    ],
)
def test_flops_of_a_thread(body, expected):
    assert counted(body) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ld.global.nc.L1::evict_last.v4.f32 {a, b, c, d}, [%rd1+-16];", ("%rd1", -16, 16, True, False, False)),
        ("@%p1 st.global.v2.b64 [ %rd2 + 0 ], { a, b };", ("%rd2", 0, 16, False, True, False)),
        ("ld.acquire.gpu.u8 a, [table+3];", ("table", 3, 1, True, False, True)),
        ("atom.global.cas.b64 a, [b], c, d;", ("b", 0, 8, True, True, False)),
        ("cp.async.cg.shared.global [a], [b], 0x10, c;", ("b", 0, 16, True, False, False)),
        (
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [a], [b], size, [c];",
            ("b", 0, "size", True, False, False),
        ),
        ("ld.shared::cta.f32 a, [b];", None),
        ("st.local.f32 [b], a;", None),
        ("cp.async.bulk.prefetch.L2.global [a], b;", None),
    ],
)
def test_accesses_to_global_memory(text, expected):
    found = access(*function(text).instructions)
    assert (found and found[:6]) == expected


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("tex.1d.v4.f32.s32 {a, b, c, d}, [t, {i}];", "tex.1d"),
        ("cp.async.bulk.tensor.1d.shared::cluster.global [a], [map, {i}], [b];", "cp.async.bulk.tensor"),
        ("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {a}, {b}, {c}, {d};", "e4m3"),
        ("future.f32 a, b;", "future.f32"),
        ("call.uni (r), malloc, (n);", "external malloc"),
        ("proto: .callprototype _ (); call %rd1, (), proto;", "through a pointer"),
    ],
)
def test_what_cannot_be_accounted_for_is_named(body, named):
    with pytest.raises(UnsupportedPtx, match=named):
        instrument(module(body), "k", 3)


def test_only_what_the_kernel_reaches_matters():
    others = ".func unused() { future.f32 a, b; }\n.entry other() { future.f32 a, b; }"
    assert "other" not in instrument(module("ret;", others), "k", 3).ptx


def test_the_threads_that_call_a_marker_meet_again():
    code = instrument(module("ld.global.f32 a, [b]; @p st.global.f32 [b], a; ret;"), "k", 3, stamps=True).ptx
    kernel = next(part for part in parse(code) if isinstance(part, Function) and part.is_kernel).instructions
    calls = [kernel[i - 1 : i + 2] for i, one in enumerate(kernel) if one.name == "call"]
    assert [[one.opcode for one in found] for found in calls] == 2 * [["activemask.b32", "call", "bar.warp.sync"]]
    assert all(before.operands == after.operands for before, _, after in calls)


def test_variables_of_a_module():
    declared = ".global .align 4 .b8 $str[2] = {65, 0};\n.visible .const .f32 scale;\n.extern .shared .b8 tile[];"
    assert variables(parse(module("ret;", declared))) == ["$str", "scale"]


def test_a_second_pass_comes_back_after_the_whole_array():
    waits = np.zeros((2, revisits.BUCKETS))
    waits[0, :3] = 1000, 7 + 2 * 1152, 2**32 - 1 - 7
    waits[0, 40] = 1000  # 1024 to 1280 ticks
    size = 1000 * revisits.RATE * revisits.LINE
    assert list(revisits.distances(waits)) == [(size, size, 0)]


@pytest.mark.slow
def test_instrumented_kernels_assemble():
    kernels = [part.name for part in parse(samples()) if isinstance(part, Function) and part.is_kernel]
    assert len(kernels) == 19
    assert not {
        name: log
        for name in kernels
        if (log := nvrtc.assembly_errors(instrument(samples(), name, 3, 32, stamps=True).ptx))
    }
