"""docs/api.md lists every public name and command, with arguments that they really take."""

import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INDEX = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
ENTRIES = dict(re.findall(r"^\| \[`([\w.]+)(?:\((.*?)\))?`\]", INDEX, re.MULTILINE))


def objects(names):
    return {name for name in names if not inspect.ismodule(pkgutil.resolve_name(name))}


def test_it_has_all_that_the_packages_export():
    stubs = [stub for top in ("nife", "roofline") for stub in (ROOT / top).rglob("__init__.pyi")]
    packages = [".".join(stub.parent.relative_to(ROOT).parts) for stub in stubs]
    exported = objects(f"{one}.{name}" for one in packages for name in pkgutil.resolve_name(one).__all__)
    assert "roofline.measure" in exported and exported <= ENTRIES.keys()


def test_it_has_all_that_the_manual_names():
    pages = {ROOT / "README.md", *(ROOT / "docs").glob("*.md")} - {ROOT / "docs" / "contributing.md"}
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    named = re.findall(r"(?<![\w./-])((?:nife|roofline)\.[\w.]+)\(", text)
    for module, names in re.findall(r"^from ((?:nife|roofline)\S*) import (.*)", text, re.MULTILINE):
        named += [f"{module}.{name}" for name in names.split(", ")]
    assert objects(named) <= ENTRIES.keys()


@pytest.mark.parametrize("name", ENTRIES)
def test_a_name_takes_the_arguments_that_are_listed(name):
    value = pkgutil.resolve_name(name)
    assert callable(value)
    if listed := ENTRIES[name]:
        parameters = [one for one in inspect.signature(value).parameters.values() if one.name != "self"]
        real = ["*" * (p.kind == p.VAR_POSITIONAL) + p.name + "=" * (p.default is not p.empty) for p in parameters]
        shown = listed.removesuffix(", ...").split(", ")
        assert shown == (real[: len(shown)] if listed.endswith("...") else real)


@pytest.mark.parametrize("program", ["nife", "roofline"])
def test_it_has_the_commands(program):
    usage = subprocess.check_output([sys.executable, "-m", program, "--help"], text=True).partition("Commands:")[2]
    assert set(re.findall(rf"^\| \[`{program} (\w+)`", INDEX, re.M)) == set(re.findall(r"^  (\w+)", usage, re.M))
