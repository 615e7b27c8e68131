import json
from pathlib import Path

import pytest

from roofline import read_roof
from roofline.model import Ceiling, Point, Roof
from roofline.point_files import read_points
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
    ],
)
def test_real_files(name, dram, peak, device):
    if not (SAMPLES / name).exists():
        pytest.skip("the samples are absent")
    roof = read_roof(SAMPLES / name)
    assert (roof.bandwidth["DRAM"], roof.peak, roof.device) == (pytest.approx(dram), pytest.approx(peak), device)


def test_ert_with_several_precisions(file):
    peaks = [["FP64 GFLOPs", 50], ["FP32 GFLOPs", 100], ["FP16 GFLOPs", 200]]
    measured = {"gbytes": {"data": [["L1", 300], ["DRAM", 20]]}, "gflops": {"data": peaks}}
    roof = read_roof(file(json.dumps({"empirical": measured}), "utf-8-sig"))
    assert (roof.bandwidth, roof.peak) == ({"L1": 300e9, "DRAM": 20e9}, {"float32": 100e9, "float64": 50e9})
    assert "FP16" in roof.remarks[-1]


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
