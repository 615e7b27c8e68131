import gzip
import json
from dataclasses import replace
from pathlib import Path

import invented
import pytest
from invented import compare

import roofline
from roofline.hardware.machine import Hardware, slug, this_hardware
from roofline.probes.circumstances import hardware
from roofline.probes.levels import reach
from roofline.runner import journal, results

ROOT = Path(__file__).parents[2]
ZEN3, ZEN5 = "amd-epyc-2cpu-256bit-32k-512k-32m", "amd-epyc-2cpu-512bit-48k-1m-32m"
MILAN = Hardware("amd-epyc", "f25m1", 2, 256, (2**15, 2**19, 2**25), "")
TURIN = Hardware("amd-epyc", "f26m2", 2, 512, (48 << 10, 2**20, 2**25), "")


def old_run(folder, kind, name="amd-epyc-2cpu", commit="a" * 40, processor="AMD EPYC"):
    """As release 0.1.0 wrote it. Without a `kind`, it has no CPU roof."""
    path = journal.start(folder, journal.Origin(name, commit), {"k": 1})
    if kind:
        sizes = {f"L{level}": size for level, size in enumerate(kind.caches, 1)}
        listed = {level: size * (1 if level == "L3" else 2) for level, size in sizes.items()}
        described = {"vector_bits": kind.vector_bits, "usable_cores": 2, "listed_caches": listed}
        roof = replace(invented.roof(), name=processor, hardware=described, capacity_one_thread=reach(sizes))
        journal.append(path, {"device": "cpu", "roof": invented.to_dict(roof)})
    journal.append(path, invented.case("k"))
    return path


def new_run(folder, kind, name=None):
    journal.append(
        journal.start(folder, journal.Origin(name or kind.name, "c" * 40, None, kind), {"k": 1}), invented.case("k")
    )


def names(folder):
    return list(roofline.load(folder).sort_values("run", key=lambda runs: runs.str[9:]).machine)


def test_old_runs_come_apart_and_new_ones_join_them(tmp_path):
    old_run(tmp_path, MILAN), old_run(tmp_path, TURIN), new_run(tmp_path, TURIN), new_run(tmp_path, MILAN)
    assert names(tmp_path) == [ZEN3, ZEN5, ZEN5, ZEN3]


@pytest.mark.parametrize(
    "caches", [(2**15, 2**20, 3 * 2**20), (2**16, 2**18, 2**23), (2**15, 2**16), (2**15, 2**19, 9 << 18)]
)
def test_an_old_run_has_its_caches_whatever_their_ratio(tmp_path, caches):
    old_run(tmp_path, kind := replace(MILAN, caches=caches))
    assert names(tmp_path) == [kind.name]


def test_this_machine_joins_its_old_runs(tmp_path):
    from roofline.hardware.cpu import cpu

    here = this_hardware()
    path = journal.start(tmp_path, journal.Origin(f"{slug(cpu().name)}-{here.cpus}cpu-{here.gpu}".strip("-"), "a"), {})
    roof = {"name": cpu().name, "hardware": hardware(cpu()), "capacity_one_thread": reach(cpu().caches(1))}
    journal.append(path, {"device": "cpu", "roof": invented.to_dict(replace(invented.roof(), **roof))})
    new_run(tmp_path, here)
    assert {run.header["machine"] for run in results.read(tmp_path).runs} == {here.name}


def test_a_run_without_a_roof_joins_only_the_one_machine_that_it_can_be(tmp_path):
    old_run(tmp_path, None), old_run(tmp_path, MILAN)
    assert names(tmp_path) == [ZEN3, ZEN3]
    old_run(tmp_path, TURIN)
    assert names(tmp_path) == ["amd-epyc-2cpu", ZEN3, ZEN5]


def test_no_name_holds_two_kinds(tmp_path):
    old_run(tmp_path, MILAN, "lab"), new_run(tmp_path, MILAN, "lab"), new_run(tmp_path, TURIN, "lab")
    new_run(tmp_path, MILAN), new_run(tmp_path, replace(MILAN, model="f23m49"))
    assert names(tmp_path) == ["lab", "lab", f"lab-{ZEN5}", ZEN3, f"{ZEN3}-f23m49"]


@pytest.mark.parametrize(
    ("part", "sve", "name"), [("0xd40", 32, "neoverse-v1"), ("0xd0c", 0, "neoverse-n1"), ("0xfff", 16, "arm-41-fff")]
)
def test_arm_cores_have_names_and_join_their_old_runs(tmp_path, monkeypatch, part, sve, name):
    files = {"proc/cpuinfo": f"processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n"}
    files |= {"proc/sys/abi/sve_default_vector_length": f"{sve}\n"} if sve else {}
    for level, size in (1, "64K"), (2, "1024K"):
        cache = {"level": level, "size": size, "type": "Data", "shared_cpu_list": 0}
        files |= {f"sys/devices/system/cpu/cpu0/cache/index{level}/{key}": f"{text}\n" for key, text in cache.items()}
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr("roofline.hardware.nvidia_smi.query", lambda _: "NVIDIA GH200 480GB")
    found = this_hardware(tmp_path)
    old_run(tmp_path, replace(found, vector_bits=128), "aarch64-2cpu-nvidia-gh200-480gb", processor="aarch64")
    new_run(tmp_path, found)
    assert names(tmp_path) == [f"{name}-2cpu-{8 * sve or 128}bit-64k-1m-gh200-480gb"] * 2


def test_an_old_name_serves_until_it_is_ambiguous(tmp_path):
    old_run(tmp_path, MILAN), invented.write(tmp_path, [invented.case("k")], "other")
    assert f"{ZEN3}:aaaaaaaa" in compare(tmp_path, "amd-epyc-2cpu", "other").stdout
    old_run(tmp_path, TURIN, commit="b" * 40)
    assert f"{ZEN5}:bbbbbbbb" in compare(tmp_path, "amd-epyc-2cpu:aaaa", "amd-epyc-2cpu:bbbb").stdout
    assert f"{ZEN5}:bbbbbbbb" in str(compare(tmp_path, "amd-epyc-2cpu", "other").exception)
    assert "no machine in common" in str(compare(tmp_path, "aaaa", "bbbb").exception)


def test_asvs_files_move_with_their_runs(tmp_path):
    asv_results = pytest.importorskip("asv.results")
    from roofline.asv.folders import name_for, sort_runs

    runs = [old_run(tmp_path, MILAN), old_run(tmp_path, TURIN), old_run(tmp_path, TURIN)]
    for run, year in zip(runs, (2001, 2003, 2005), strict=True):
        run.write_text(run.read_text().replace('"started":"2', f'"started":"{year}-01-01T00:00:00+00:00","was":"2'))
    content, folder = {run.name: run.read_text() for run in runs}, runs[0].parent
    stored = {"commit_hash": "a" * 40, "date": 0, "python": "3", "env_name": "py", "requirements": {}, "version": 2}
    stored |= {"params": {"machine": folder.name}, "result_columns": ["result", "params", "version", "started_at"]}
    stored["results"] = {"in_2002": [[1], [], "1", 1.02e12], "in_2004": [[2], [], "1", 1.08e12]}
    (folder / "aaaaaaaa-py.json").write_text(json.dumps(stored))
    (folder / "machine.json").write_text("{}")
    sort_runs(tmp_path), sort_runs(tmp_path)
    found = {one.params["machine"]: list(one.get_all_result_keys()) for one in asv_results.iter_results(str(tmp_path))}
    assert found == {ZEN3: ["in_2002"], ZEN5: ["in_2004"]}
    assert {run.name: run.read_text() for run in tmp_path.glob("*/*.jsonl")} == content
    assert (sorted(one.name for one in tmp_path.iterdir()), name_for(tmp_path, TURIN)) == ([ZEN3, ZEN5], ZEN5)
    assert roofline.load(tmp_path).attrs["notes"] == []


@pytest.mark.slow
def test_a_real_zen_5_comes_apart_from_the_zen_3(tmp_path):
    if not (packed := ROOT.parent / "shared/cases/zen5-run.jsonl.gz").exists():
        pytest.skip("the run is not part of the repository")
    zen3 = (ROOT / "tests/data/formats/journal.jsonl").read_text()
    (tmp_path / "zen3.jsonl").write_text(zen3.replace("amd-epyc-1cpu", "amd-epyc-2cpu"))
    (tmp_path / "zen5.jsonl").write_bytes(gzip.decompress(packed.read_bytes()))
    assert set(roofline.load(tmp_path).machine) == {ZEN3, ZEN5}
