"""The report: one HTML page that needs no other file."""

import functools
import itertools
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import jinja2
from markupsafe import Markup

from roofline.model import printing
from roofline.report.page import cases, devices, drawings
from roofline.report.page.across import across_sizes
from roofline.report.panels import Chart
from roofline.report.sections import arrange, makers
from roofline.report.sheets import Sheet
from roofline.report.summary import undrawn
from roofline.workload import ON_GPU
from roofline.writing import replacing


def write_report(sheets: Sequence[Sheet], path: Path, notes: list[str]) -> None:
    everyone = devices.describe(sheets)
    shown = [device for device in everyone if device.is_used]
    jobs = [(device, *maker) for device in shown for maker in makers(device.sheet)]
    *made, across = drawings.draw([*(make for _, _, make in jobs), functools.partial(across_sizes, shown)])
    for device in shown:
        own = [(heading, exhibits) for (one, heading, _), exhibits in zip(jobs, made, strict=True) if one is device]
        device.sections = arrange(device.sheet, own)
    terms = {name: part.glossary for device in shown for part in device.sections for name in part.workloads}
    data = {
        "devices": [{"key": device.key, "name": device.name} for device in everyone],
        "cases": cases.packed([row for device in everyone for row in device.rows]),
        "glossary": terms,
        "own": cases.OWN,
        "onGpu": ON_GPU,
    }
    page = _template().render(
        devices=shown,
        absent=[device for device in everyone if not device.is_used],
        workloads=sorted({name: None for device in shown for name in device.best}, key=everyone[0].place),
        across=across,
        rules=drawings.style_sheet(itertools.chain(across, *made)),
        data=data,
        notes=list(dict.fromkeys([*notes, *undrawn(sheets)])),
        unlisted=cases.unlisted(sheets),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.tests["chart"] = lambda exhibit: isinstance(exhibit, Chart)
    environment.filters |= {"quantity": printing.quantity, "plural": printing.plural, "slug": devices.slug}
    environment.globals["own"] = cases.OWN
    environment.globals["source"] = lambda name: Markup(resources.files(__name__).joinpath(name).read_text("utf-8"))
    return environment.get_template("page.html")
