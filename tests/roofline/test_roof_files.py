import json
from pathlib import Path

import pytest

from roofline import read_roof
from roofline.model import Ceiling, Point, Roof
from roofline.point_files import read_points
from roofline.report.rooflines import Roofline
from roofline.roof_files import save_roof, to_dict

SAMPLES = Path(__file__).parents[3] / "shared" / "formats"
CEILING = Ceiling("triad", "DRAM", 4e10, 2, 0.05, 1 << 29)
ROOF = Roof.over([CEILING], sweep=(CEILING,), capacity={"L1": 32768}, remarks=("Noisy.",), versions={"numpy": "2"})
HEADER = "function,num_times,n_elements,sizeof,max_{}_per_sec,min_runtime,max_runtime,avg_runtime\n"
TEXT = (
    "BabelStream\nVersion: 5.0\nArray size: 256.0 MiB (=0.2 GiB)\nFunction    MiBytes/sec Min (sec)   Max   Average\n"
)


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "input").write_bytes(text.encode(encoding))
        return tmp_path / "input"

    return write


def test_our_own_roof_comes_back_whole(tmp_path):
    save_roof(ROOF, tmp_path / "roof.json")
    assert read_roof(tmp_path / "roof.json") == ROOF
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("name", "dram", "peak", "device"),
    [
        ("roofline.edison.nersc.gov.01.json", 83e9, {"float64": 355.79e9}, "cpu"),
        ("roofline.titan.ccs.ornl.gov.02.json", 160.66e9, {"float64": 1225.48e9}, "gpu"),
        ("babelstream-v1.0-gtx980.txt", 171685e6, {}, "gpu"),
        ("babelstream-v3.3-titanxp.txt", 436491.299e6, {}, "gpu"),
        ("../cases/babelstream-dot-rounding.txt", 120e9, {}, None),
        ("stream-5.10-excerpt.txt", 98350.8e6, {}, "cpu"),
    ],
)
def test_real_files(name, dram, peak, device):
    if not (SAMPLES / name).exists():
        pytest.skip("the samples are absent")
    roof = read_roof(SAMPLES / name)
    assert (roof.bandwidth["DRAM"], roof.peak, roof.device) == (pytest.approx(dram), pytest.approx(peak), device)


def ert(peaks=(("GFLOPs", 50),), **config):
    measured = {"gbytes": {"data": [["L1", 300], ["DRAM", 20]]}, "gflops": {"data": peaks}}
    return json.dumps({"empirical": measured | {"metadata": {"CONFIG": {k: [v] for k, v in config.items()}}}})


def test_ert_with_several_precisions(file):
    peaks = [["FP64 GFLOPs", 50], ["FP32 GFLOPs", 100], ["FP16 GFLOPs", 200], ["FP8 GFLOPs", 400]]
    roof = read_roof(file(ert(peaks), "utf-8-sig"))
    assert roof.bandwidth == {"L1": 300e9, "DRAM": 20e9}
    assert roof.peak == {"float16": 200e9, "float32": 100e9, "float64": 50e9}
    assert "FP8" in roof.remarks[-1]


def test_every_named_peak_of_ert_is_drawn(file):
    roof = read_roof(file(ert([["No-FMA", 25], ["FMA", 50], ["DP scalar", 6], ["SP FMA", 100]])))
    drawn = {limit.name: limit.rate for limit in Roofline(roof, {}).limits if not limit.sloped}
    assert drawn == {"float64 FMA": 50e9, "float64 No-FMA": 25e9, "float64 scalar": 6e9, "float32 FMA": 100e9}


@pytest.mark.parametrize(
    ("config", "device"),
    [({}, "cpu"), ({"ERT_SYCL": "True"}, "gpu"), ({"ERT_OCL": "True"}, None), ({"ERT_OCL": "False"}, "cpu")],
)
def test_ert_on_other_devices(file, config, device):
    assert read_roof(file(ert(ERT_GPU=False, **config))).device == device


@pytest.mark.parametrize(("unit", "size"), [("mbytes", 1e6), ("mibytes", 2**20), ("MB", 1e6), ("GiB", 2**30)])
def test_babelstream_csv_takes_the_largest_size_and_ignores_rounded_times(file, unit, size):
    device = "Using CUDA device Card 9\nDriver: 12040\nphase,n_elements,sizeof,max_MB_per_sec,runtime\nInit,1,8,9e9,0\n"
    runs = [
        f"Copy,10,{n},8,{rate - 1},0.000,0.000,0.000\nTriad,10,{n},8,{rate},0.000,0.000,0.000\n"
        for n, rate in ((4096, 400), (64, 900))
    ]
    roof = read_roof(file("".join(device + HEADER.format(unit) + run for run in runs)))
    assert (roof.bandwidth, roof.name, len(roof.sweep)) == ({"DRAM": 400 * size}, "Card 9", 4)
    assert roof.best("DRAM", "triad").working_set == 3 * 4096 * 8


def test_babelstream_text_whose_rate_runs_into_the_time(file):
    roof = read_roof(
        file(TEXT + "Triad       2500.125    0.00001 0.00002 0.00001\nDot   12345678.1250.00001 0.00002 0.00001\n")
    )
    assert [ceiling.rate / 2**20 for ceiling in roof.ceilings] == [2500.125, 12345678.125]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a roof"),
        ('{"results": []}', "not a roof"),
        ("[1]", "not a roof"),
        (json.dumps(to_dict(ROOF))[:80], "truncated"),
        (json.dumps(to_dict(ROOF) | {"version": 3}), "version 3"),
        (json.dumps(to_dict(ROOF) | {"bandwidth": {"DRAM": 0}}), "positive"),
        (json.dumps(to_dict(ROOF) | {"bandwidth": {"DRAM": "fast"}}), "cannot be read"),
        (json.dumps(to_dict(ROOF) | {"capacity": {"L1": None}}), "L1"),
        ('{"empirical": {"gbytes": {"data": []}}}', "gflops"),
        (TEXT, "truncated"),
        (TEXT + "Triad 4364", "line 5"),
        (TEXT + "Validation failed on a[]. Average error 3\nTriad 4364 1 1 1", "failed"),
        (HEADER.format("MB") + "Triad,10,64,8,43", "truncated"),
        (HEADER.format("MB") + "Triad,10,64,8,inf,0,0,0", "finite"),
        (HEADER.format("MB") + "Sort,10,64,8,43,0,0,0", "'Sort' is not"),
        (HEADER.format("words") + "Triad,10,64,8,43,0,0,0", "unit 'words'"),
    ],
)
def test_other_files_are_refused_with_the_cause(file, text, cause):
    with pytest.raises(ValueError, match=f"input.*{cause}"):
        read_roof(file(text))


@pytest.mark.parametrize(
    "text",
    [
        "name,flops,bytes,seconds\n<b>$x_1,2e6,1200000,0.125\n",
        "\ufeffKernels\r\n\r\nSeconds , BYTES,Note,Name,FLOPs,\r\n,,,,\r\n# a, b\r\n0.125,1200000,x,<b>$x_1,2e6,\r\n",
        "sep=;\nname;flops;bytes;seconds\n<b>$x_1;2.000.000;1 200 000;0,125",
        'name,flops,bytes,seconds\n"<b>$x_1","2,000,000","1,200,000",.125',
        "Kernel\tflops\tbytes\tTime (s)\n<b>$x_1\t2E+06\t1200000.0\t1.25e-1",
        "name     flops  bytes    seconds\n-----\n<b>$x_1  2e6    1200000  0.125",
    ],
)
def test_points_as_people_save_them(file, text):
    assert read_points(file(text)) == [Point("<b>$x_1", 2e6, 1.2e6, 0.125)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,flops,seconds\nk,1,1", "not found: bytes"),
        ("name,flops,bytes,seconds\n", "no rows"),
        ("name,flops,bytes,bytes,seconds\nk,1,2,3,4", "twice"),
        ("name;flops;bytes;seconds\nk;1;1.234;2", "line 2: bytes '1.234' could be"),
        ('name,flops,bytes,seconds\nk,1,"1,234",2', "could be 1.234 or 1234"),
        ("name,flops,bytes,seconds\nk,1,2,0,5", "more cells"),
        ("name,flops,bytes,seconds,\nk,1,2,0,5", "more cells"),
        ("name,flops,bytes,seconds\nk,1,2,3 ms", "without a unit"),
        ("name,flops,bytes,seconds\nk,1,2", "seconds is missing"),
        ("name,flops,bytes,seconds\n\nk,1,2,0", "line 3: seconds"),
        ("name,flops,bytes,seconds,dtype\nk,1,2,3,int8", "dtype must be"),
    ],
)
def test_bad_points_are_refused_with_the_cause(file, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_points(file(text))


def test_another_encoding_is_named(file):
    with pytest.raises(ValueError, match="UTF-8"):
        read_points(file("name,flops,bytes,seconds\nk,1,2,3", "utf-16"))


def test_babelstream_cut_at_the_end_of_a_line_is_refused(file):
    with pytest.raises(ValueError, match=r"truncated.*no Triad"):
        read_roof(file(TEXT + "Copy 2500.125 0.1 0.1 0.1\nMul 2400.125 0.1 0.1 0.1\n"))


ROWS = "".join(f"{kernel} {rate}.000 0.1 0.1 0.1\n" for kernel, rate in (("Copy", 10), ("Triad", 11), ("Dot", 12)))
NEW_DEVICE = 'CUDA Device 0: "Card 9" 132 SMs(9,0) Memory: 2619 MHz x 5120-bit = 3352.3 GB/s PEAK, ECC is ON\n'


def wrong_sum(found, error=1):
    return f"Validation failed on sum. Error {error}\nSum was {found} but should be 1000\n"


@pytest.mark.parametrize(
    ("failure", "rate", "remark"),
    [
        (wrong_sum(1000.00002, 2e-5), 12, "2e-08: rounding"),
        ("Validation failed on Sum. Error   0.3E-07\nSum was 7.0 but should be   0.3E-07\n", 12, "3e-08: rounding"),
        ("FAILED validation of sum: 9 (is) != 9 (should), diff=9e-08 > 2e-08 (largest=9, max_rel=2e-9)\n", 12, "1e-08"),
        ("Precision: float\n" + wrong_sum(1000.3), 12, "rounding"),
        ("Precision: float\n" + wrong_sum(500), 11, "Dot is left out"),
    ],
)
def test_babelstream_with_rounding_in_its_dot_product(file, failure, rate, remark):
    roof = read_roof(file(failure + TEXT + ROWS))
    assert roof.bandwidth == {"DRAM": rate * 2**20} and remark in roof.remarks[-1]


@pytest.mark.parametrize(
    "failure",
    [
        wrong_sum(1000.3),
        wrong_sum("nan"),
        "Precision: float\n" + wrong_sum(0),
        wrong_sum(1000.00002) + wrong_sum(900),
        wrong_sum(1000.00002) + "Validation failed on b[]. Average error 3\n",
        "FAILED validation of a[7]: 1 (is) != 2 (should), diff=1 > 0 (largest=2, max_rel=1e-14)\n",
    ],
)
def test_babelstream_that_really_failed_is_refused(file, failure):
    with pytest.raises(ValueError, match="run that failed"):
        read_roof(file(failure + TEXT + ROWS))


@pytest.mark.parametrize(
    ("line", "name", "device"),
    [
        (NEW_DEVICE, "Card 9", "gpu"),
        ("Implementation: HIP\n", "", "gpu"),
        ("Using OpenCL device Tesla K40c\n", "Tesla K40c", "gpu"),
        ("Using SYCL device AMD Ryzen 7 with Radeon Graphics\n", "AMD Ryzen 7 with Radeon Graphics", "cpu"),
        ("Implementation: OpenMP\n", "", None),
    ],
)
def test_babelstream_names_its_device(file, line, name, device):
    for table in TEXT + ROWS, HEADER.format("MB") + "Triad,10,64,8,43,0,0,0\n":
        roof = read_roof(file(line + table))
        assert (roof.name, roof.device) == (name, device)


@pytest.mark.parametrize(
    ("text", "kernel", "rate"),
    [
        ("Running triad 100 times\n-----\nRuntime (seconds): 0.18\nBandwidth (GB/s):  436.491\n", "triad", 436.491e9),
        ("Bandwidth (GiB/s):  2.000", "triad", 2**31),
        ("function,num_times,n_elements,sizeof,gbytes_per_sec,runtime\nTriad,100,64,8,43,0.1\n", "triad", 43e9),
        ("Running Running Copy 100 times in  Classic order\n" + TEXT + "Copy 4.000 0.1 0.1 0.1\n", "copy", 2**22),
        (HEADER.format("MB") + "Copy,10,64,8,43,0,0,0\n", "copy", 43e6),
        (TEXT + "Nstream 4.000 0.1 0.1 0.1\n", "nstream", 2**22),
    ],
)
def test_babelstream_of_one_kernel(file, text, kernel, rate):
    roof = read_roof(file(text))
    assert roof.best("DRAM", kernel).rate == pytest.approx(rate) and f"only {kernel.title()}" in roof.remarks[-1]


@pytest.mark.parametrize("text", ["Bandwidth (GB/s):  43", "BabelStream\nVersion: 3.4\n", TEXT + "Copy 4.000 1 1 1\n"])
def test_babelstream_cut_short_is_not_taken_for_one_kernel(file, text):
    with pytest.raises(ValueError, match="truncated"):
        read_roof(file(text))


def stream_c(threads=4, elements=80_000_000, triad=40000.5):
    rates = {"Copy:": 9000.0, "Scale:": 9100.0, "Add:": 9200.0, "Triad:": triad}
    return (
        "STREAM version $Revision: 5.10 $\nThis system uses 4 bytes per array element.\n"
        f"Array size = {elements} (elements), Offset = 0 (elements)\n"
        f"Number of Threads requested = 64\nNumber of Threads counted = {threads}\n"
        "Function    Best Rate MB/s  Avg time     Min time     Max time\n"
        + "".join(f"{name:11}{rate:12.1f}     0.031000     0.030000     0.032000\n" for name, rate in rates.items())
        + "-----\nSolution Validates: avg error less than 1.000000e-06 on all three arrays\n"
    )


def stream_f(labels=("Copy:", "Scale:", "Add:", "Triad:"), triad="99000.2500"):
    rows = zip(labels, ("90000.0000", " 9100.0000", " 9200.0000", triad), strict=True)
    return (
        " Assuming 8 bytes per DOUBLE PRECISION word\n Array size =    2000000\n Number of Threads =            2\n"
        "Function     Rate (MB/s)  RMS time   Min time  Max time\n"
        + "".join(f"{name:11}{rate}      0.0030       .0020      0.0040  \n" for name, rate in rows)
    )


def test_stream_c(file):
    roof = read_roof(file("[user@node ~]$ ./stream\n\x1b[1;32m" + stream_c()))
    assert (roof.bandwidth, roof.peak, roof.device, roof.threads) == ({"DRAM": 40000.5e6}, {}, "cpu", 4)
    assert (roof.source, len(roof.remarks), roof.best("DRAM").working_set) == ("STREAM 5.10", 1, 960e6)


@pytest.mark.parametrize(
    "labels", [("Copy:", "Scale:", "Add:", "Triad:"), ("Assignment:", "Scaling   :", "Summing   :", "SAXPYing  :")]
)
def test_stream_f(file, labels):
    roof = read_roof(file(stream_f(labels)))
    assert [(c.name, c.rate) for c in roof.ceilings][::3] == [("copy", 90e9), ("triad", 99000.25e6)]
    assert roof.threads == 2 and "validated" in roof.remarks[1] and "up to 4 MB" in roof.remarks[2]


def test_stream_over_thread_counts_and_sizes(file):
    roof = read_roof(file(stream_c(1, triad=12000) + stream_c(8) + stream_c(8, 1000, triad=900000)))
    assert (roof.bandwidth["DRAM"], roof.one_thread().bandwidth["DRAM"], roof.threads) == (40000.5e6, 12e9, 8)


def test_stream_over_mpi(file):
    ranks = "Data is distributed across 16 MPI ranks\n   Array size per MPI rank = 5000000 (elements)\nFunction"
    roof = read_roof(file(stream_c(2).replace("Function", ranks)))
    assert (roof.threads, roof.best("DRAM").working_set) == (32, 960e6) and "MPI" in roof.remarks[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (stream_c().replace("Solution Validates:", "Failed Validation on array a[],"), "failed: Failed Validation on"),
        (stream_f(triad="*" * 10), "line 8: the rate overflowed"),
        (stream_f(triad="  Infinity"), "triad is not a positive number"),
        (stream_c().replace("Add:", ""), "truncated.*lacks Add"),
        (stream_c().split("Add:")[0] + stream_c(), "truncated.*lacks Add"),
        (stream_c() + stream_c().split("Function")[0], "truncated.*no table"),
    ],
)
def test_bad_stream_output_is_refused_with_the_cause(file, text, cause):
    with pytest.raises(ValueError, match=f"input.*{cause}"):
        read_roof(file(text))


@pytest.mark.slow
def test_stream_cut_anywhere_before_its_last_time_is_refused(file):
    text = stream_c()
    for end in range(len("STREAM version"), text.rindex("0.032000") + 3):
        with pytest.raises(ValueError, match="truncated"):
            read_roof(file(text[:end]))
