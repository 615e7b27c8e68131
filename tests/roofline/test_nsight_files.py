import csv
import io
from pathlib import Path

import pytest

from roofline import read_points

SAMPLES = Path(__file__).parents[3] / "shared" / "formats"
OP = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum".format
HEAD = ["ID", "Process ID", "Kernel Name", "Block Size", "Grid Size"]
LOG = '==PROF== Connected to process 7 (app)\nthe program says "hello", twice\n0,1,2\n'
# 5 million flops and 3 MB in 2.5 ms
METRICS = {
    "gpu__time_duration.sum": ("ns", "2,500,000"),
    "dram__bytes_read.sum": ("byte", "2,000,000"),
    "dram__bytes_write.sum": ("byte", "1,000,000"),
    OP("fadd"): ("inst", "1,000,000"),
    OP("fmul"): ("inst", "0"),
    OP("ffma"): ("inst", "2,000,000"),
}


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, delimiter=separator).writerows(rows)
    return text.getvalue()


def launch(number, name):
    return [number, 7, name, "(256, 1, 1)", "(64, 1, 1)"]


def raw(*launches, name="axpy(float *, int)", separator=","):
    units = [[""] * len(HEAD) + [unit for unit, _ in launches[0].values()]]
    rows = [launch(k, name) + [value for _, value in metrics.values()] for k, metrics in enumerate(launches)]
    return table([HEAD + list(launches[0]), *units, *rows], separator)


def details(metrics, name="axpy(float *, int)", separator=","):
    rows = [[*launch(0, name), metric, *cell] for metric, cell in metrics.items()]
    return table([[*HEAD, "Metric Name", "Metric Unit", "Metric Value"], *rows], separator)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "profile.csv").write_text(text, encoding="utf-8", newline="")
        return read_points(path)

    return read


def facts(point):
    return point.name, point.flops, point.bytes, pytest.approx(point.seconds), point.dtype, point.device


@pytest.mark.parametrize("page", [raw, details])
@pytest.mark.parametrize("thousands", [",", ".", "", "\u202f", "'"])
@pytest.mark.parametrize("separator", ",;\t")
def test_any_page_and_locale(read, page, thousands, separator):
    metrics = {name: (unit, value.replace(",", thousands)) for name, (unit, value) in METRICS.items()}
    (point,) = read(LOG + page(metrics, separator=separator) + "==PROF== Disconnected\n")
    assert facts(point) == ("axpy", 5e6, 3e6, 2.5e-3, "float32", "gpu")


@pytest.mark.parametrize("page", [raw, details])
@pytest.mark.parametrize("time", [("msecond", "2.50"), ("ms", "2,5"), ("us", "2500"), ("s", "0.0025")])
def test_scaled_units(read, page, time):
    plain = {name: (unit, value.replace(",", "")) for name, (unit, value) in METRICS.items()}
    (point,) = read(page(plain | {"gpu__time_duration.sum": time, "dram__bytes_read.sum": ("Mbyte", "2")}))
    assert (point.bytes, point.seconds) == (3e6, pytest.approx(2.5e-3))


def test_the_labels_and_rates_of_the_roofline_section(read):
    per_cycle = "Predicated-On {} Thread Instructions Executed Per Cycle".format
    labelled = {
        "Duration": ("us", "100"),
        "SM Frequency": ("cycle/nsecond", "1.50"),
        "DRAM Bandwidth": ("Gbyte/s", "20"),
    }
    labelled |= {per_cycle(name): ("inst/cycle", n) for name, n in (("DADD", "2"), ("DMUL", "0"), ("DFMA", "4"))}
    assert facts(*read(details(labelled))) == ("axpy", 1.5e6, 2e6, 1e-4, "float64", "gpu")


def test_tensor_flops_count_once(read):
    paths = "src_bf16_dst_fp32", "op_hgmma_src_bf16_dst_fp32_sparsity_off"
    (point,) = read(raw(METRICS | {f"sm__ops_path_tensor_{path}.sum": ("", "1,000,000,000") for path in paths}))
    assert (point.flops, point.dtype) == (1.005e9, "bfloat16")


@pytest.mark.parametrize(("count", "flops", "dtype"), [("1,000,000", 5e6, "float32"), ("50,000,000", 205e6, "float16")])
def test_half_precision_instructions_that_only_set_registers(read, count, flops, dtype):
    halves = {OP("hadd"): ("inst", "0"), OP("hmul"): ("inst", "0"), OP("hfma"): ("inst", count)}
    (point,) = read(raw(METRICS | halves))
    assert (point.flops, point.dtype) == (flops, dtype)


def test_repeated_launches_give_their_median(read):
    timed = [METRICS | {"gpu__time_duration.sum": ("ns", time)} for time in ("9000", "1000", "2000")]
    first, second = read(raw(*timed, METRICS | {OP("fadd"): ("inst", "0")}, name="void axpy<float>(T1 *, int)"))
    assert (first.name, first.seconds) == ("axpy<float> (1)", pytest.approx(2e-6))
    assert (second.name, second.flops) == ("axpy<float> (2)", 4e6)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("page", [raw, details])
def test_a_missing_metric_is_named(read, page, metric):
    for metrics in {name: cell for name, cell in METRICS.items() if name != metric}, METRICS | {metric: ("", "n/a")}:
        with pytest.raises(ValueError, match=f"lacks metrics for axpy.*--set roofline.*--metrics {metric}`"):
            read(page(metrics))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("==PROF== Connected\n==ERROR== ERR_NVGPUCTRPERM - no permission\n", "ncu said: ERR_NVGPUCTRPERM"),
        (raw(METRICS | {"dram__bytes_read.sum": ("furlong", "2")}), "unknown unit 'furlong'"),
        (raw(METRICS | {OP("fadd"): ("inst", "many")}), "line 3: .*fadd.* not 'many'"),
        (raw(dict.fromkeys(METRICS, ("", "1.234"))), "could be 1.234 or 1234"),
        (raw(METRICS)[:-30], "line 3: the row is cut short"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the sample files")
@pytest.mark.parametrize("name", ["ncu-full-raw-h100.csv", "ncu-roofline-details-h100.csv"])
def test_real_profiles_of_known_kernels(name):
    jacobi, strided = read_points(SAMPLES / name)
    assert (jacobi.flops, strided.flops) == pytest.approx((4 * 8192**2, 2 << 22), rel=0.002)
    assert (jacobi.bytes, strided.bytes) == pytest.approx((8 * 8192**2, 68 << 22), rel=0.03)
    assert (jacobi.dtype, strided.dtype) == ("float32", "float32")
