"""The Python examples of each page run as they stand, one after another, and its links lead somewhere."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import roofline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial-report.md"  # its Python reads what its commands write
NEEDS_GPU = re.compile(r'import cupy|^[^#\n]*\("gpu"', re.MULTILINE)
quick_probe = functools.cache(functools.partial(roofline.probe, quick=True))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def cases():
    for page in (page for page in PAGES if examples(page) and page != TUTORIAL):
        if not all(map(NEEDS_GPU.search, examples(page))):
            yield pytest.param(page, False, id=page.stem)
        if any(map(NEEDS_GPU.search, examples(page))):
            yield pytest.param(page, True, id=f"{page.stem}-gpu", marks=pytest.mark.gpu)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "with_gpu"), list(cases()))
def test_the_examples_run(page, with_gpu, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(roofline, "probe", lambda device="cpu", **_: quick_probe(device))
    Path("results").symlink_to(ROOT / "results")
    scope = {"__name__": "example"}
    pyplot.close("all")
    for example in examples(page):
        if with_gpu or not NEEDS_GPU.search(example):
            exec(compile(example, page.name, "exec"), scope)
    assert scope.keys() - {"__name__", "__builtins__"}


@pytest.mark.slow
def test_the_commands_of_the_tutorial_run_and_then_its_python(tmp_path):
    text = TUTORIAL.read_text(encoding="utf-8")
    commands = re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    subprocess.run(["sh", "-ec", "".join(commands)], cwd=tmp_path, check=True)
    subprocess.run([sys.executable, "-c", "".join(examples(TUTORIAL))], cwd=tmp_path, check=True)
    assert (tmp_path / "first" / "report.html").exists()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
