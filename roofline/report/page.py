"""The report: one HTML page that needs no other file."""

import html
import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jinja2
from markupsafe import Markup

from roofline.report.files import on_all_cores
from roofline.report.panels import Chart
from roofline.report.sections import charts, sections
from roofline.report.sheets import Sheet
from roofline.report.summary import facts, highlights, undrawn, unmeasured, verdicts
from roofline.writing import replacing


def write_report(sheets: Sequence[Sheet], path: Path, notes: list[str]) -> None:
    notes = [*notes, *undrawn(sheets)]
    parts = [_part(sheet) for sheet in sheets if sheet.roof or sheet.measured]
    wanted = [chart for part in parts for chart in charts(part["sections"])]
    drawn = dict(zip(wanted, on_all_cores(_svg, [(chart,) for chart in wanted]), strict=True))
    loader = jinja2.PackageLoader(__name__, "")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template.tests["chart"] = lambda exhibit: isinstance(exhibit, Chart)
    page = template.get_template("page.html").render(parts=parts, drawn=drawn, notes=notes, gaps=unmeasured(sheets))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _part(sheet: Sheet) -> dict[str, Any]:
    return {
        "title": sheet.title or "Your kernels",
        "facts": facts(sheet),
        "remarks": sheet.roof.remarks if sheet.roof else (),
        "highlights": highlights(sheet),
        "sections": sections(sheet),
        "verdicts": verdicts(sheet),
    }


def _svg(chart: Chart) -> Markup:
    """matplotlib escapes the text. Its links to "tip:" addresses become the details shown on hover."""
    warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has fonts of its own
    buffer = io.StringIO()
    anonymous = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    chart.figure("", hover=True).savefig(buffer, format="svg", metadata=anonymous)
    svg = buffer.getvalue()
    svg = re.sub(r'<g id="[\w.]+">', "<g>", svg[svg.index("<svg") :])
    svg = re.sub(r">\n *<", "><", svg)
    return Markup(re.sub(r'<a xlink:href="tip:([^"]*)"[^>]*>', _tip, svg))


def _tip(link: re.Match[str]) -> str:
    return f'<a data-tip="{html.escape(unquote(link[1]))}">'
