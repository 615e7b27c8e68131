"""Charts as SVG for the page: at two widths, in the colours of its theme, and with the places of their points."""

import io
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from markupsafe import Markup

from roofline.report.files import on_all_cores
from roofline.report.layout import NARROW, WIDE
from roofline.report.panels import Chart

NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
LONG_NUMBER = re.compile(r"(\.\d\d)\d+(?![\de])")
UNSEEN = "opacity: 0.003922"  # of the markers that only carry a tip


@dataclass
class Drawing:
    svg: Markup
    tips: list[str]
    rules: dict[str, str]  # the style of each class


def draw(charts: Sequence[Chart]) -> tuple[dict[Chart, tuple[Drawing, Drawing]], Markup]:
    """The wide and the narrow drawing of each chart, and the style sheet that they share."""
    jobs = [(chart, width) for chart in charts for width in (WIDE, NARROW)]
    found = on_all_cores(_drawing, [(*job, f"d{number}") for number, job in enumerate(jobs)])
    rules = {name: style for drawing in found for name, style in drawing.rules.items()}
    sheet = "\n".join(f".{name}{{{style}}}" for name, style in rules.items()).replace("<", r"\3c ")
    return dict(zip(charts, zip(found[::2], found[1::2], strict=True), strict=True)), Markup(sheet)


def _drawing(chart: Chart, width: float, prefix: str) -> Drawing:
    """`prefix` keeps its ids apart from those of other drawings."""
    buffer = io.StringIO()
    anonymous = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure = chart.figure(None, hover=True, width=width)
    figure.savefig(buffer, format="svg", metadata=anonymous, transparent=True)
    root = ElementTree.fromstring(NOT_IN_XML.sub(" ", buffer.getvalue()))
    for element in root.iter():  # HTML has no namespaces
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
    tips, boxes = _take_tips(root)
    rules: dict[str, str] = {}
    _tidy(root, prefix, rules)
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    root.set("data-boxes", json.dumps(boxes, separators=(",", ":")))
    return Drawing(Markup(ElementTree.tostring(root, "unicode")), tips, rules)


def _take_tips(root: Element) -> tuple[list[str], list[list[float]]]:
    """Undo matplotlib's links to "tip:" addresses. Each gives a tip, and the corners of its bar or twice its point."""
    tips, boxes = [], []
    for parent in [element for element in root.iter() if element.find("a") is not None]:
        kept = []
        for child in parent:
            if child.tag != "a" or not (address := child.get("href", "")).startswith("tip:"):
                kept.append(child)
                continue
            shape = [element for element in child.iter() if element.tag in ("use", "path")][-1]
            place = shape.get("d") or f"{shape.get('x')} {shape.get('y')}"
            numbers = [float(number) for number in re.findall(r"-?\d[\d.e+-]*", place)] or [0, 0]
            x, y = numbers[::2], numbers[1::2]
            box = [min(x), min(y), max(x), max(y)]
            if UNSEEN in shape.get("style", ""):
                box = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2] * 2
            else:
                kept += child
            tips.append(unquote(address.removeprefix("tip:")))
            boxes.append([round(corner, 2) for corner in box])
        parent[:] = kept
    return tips, boxes


def _tidy(element: Element, prefix: str, rules: dict[str, str]) -> None:
    """Drop what draws nothing, and turn each style into a class whose colours the theme may replace."""
    attributes, element.tail = element.attrib, None
    if element.tag != "text":
        element.text = None
    if (name := attributes.pop("id", None)) and element.tag in ("path", "clipPath") and not element.get("clip-path"):
        attributes["id"] = f"{prefix}-{name}"
    for key in attributes.keys() & {"href", "clip-path"}:
        attributes[key] = attributes[key].replace("#", f"#{prefix}-")
    for key in attributes.keys() & {"d", "x", "y"}:
        attributes[key] = LONG_NUMBER.sub(r"\1", " ".join(attributes[key].split()))
    if style := attributes.pop("style", None):
        attributes["class"] = name = f"s{zlib.crc32(style.encode()):x}"
        rules[name] = re.sub(r"#([0-9a-f]{6})\b", r"var(--c\1,#\1)", style)
    kept: list[Element] = []
    for child in element:
        _tidy(child, prefix, rules)
        if child.tag != "style":
            kept += child if child.tag == "g" and not child.attrib else [child]
    element[:] = kept
