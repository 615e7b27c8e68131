"""matplotlib's SVG, made small and fit to stand beside others in a page with a theme."""

import io
import re
import zlib
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from markupsafe import Markup
from matplotlib.figure import Figure

NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
LONG_NUMBER = re.compile(r"(\.\d\d)\d+(?![\de])")


def parts(figure: Figure, prefix: str, rules: dict[str, str]) -> tuple[list[Element], list[Element], Element]:
    """A group for each axes, the other things drawn, and what those refer to.

    `prefix` keeps their ids apart from those of other figures. Their styles become classes, which `rules` takes.
    """
    buffer = io.StringIO()
    anonymous = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(buffer, format="svg", metadata=anonymous, transparent=True)
    root = ElementTree.fromstring(NOT_IN_XML.sub(" ", buffer.getvalue()))
    drawn, shared = root.findall("{*}g/*"), Element("defs")
    shared.extend(root.findall("{*}defs/{*}clipPath"))
    axes = [part for part in drawn if part.get("id", "").startswith("axes_")]
    for part in *drawn, shared:
        _tidy(part, prefix, rules)
    return axes, [part for part in drawn if part not in axes], shared


def moved(children: list[Element], x: float, y: float) -> Element:
    group = Element("g", transform=f"translate({x:.2f} {y:.2f})")
    group.extend(children)
    return group


def markup(children: list[Element], width: float, height: float, **attributes: str) -> Markup:
    root = Element("svg", {"viewBox": f"0 0 {width:.2f} {height:.2f}", "aria-hidden": "true", **attributes})
    root.extend(children)
    return Markup(ElementTree.tostring(root, "unicode"))


def _tidy(element: Element, prefix: str, rules: dict[str, str]) -> None:
    """Drop namespaces and what draws nothing. Each colour becomes a variable that the theme may set."""
    element.tag, element.tail = element.tag.rpartition("}")[2], None
    attributes = element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
    if element.tag != "text":
        element.text = None
    if (name := attributes.pop("id", None)) and element.tag in ("path", "clipPath"):
        attributes["id"] = f"{prefix}-{name}"
    for key in attributes.keys() & {"href", "clip-path"}:
        attributes[key] = attributes[key].replace("#", f"#{prefix}-")
    for key in attributes.keys() & {"d", "x", "y"}:
        attributes[key] = LONG_NUMBER.sub(r"\1", " ".join(attributes[key].split()))
    if style := attributes.pop("style", None):
        attributes["class"] = name = f"s{zlib.crc32(style.encode()):x}"
        if name not in rules:
            rules[name] = re.sub(r"#([0-9a-f]{6})\b", r"var(--c\1,#\1)", style)
    kept: list[Element] = []
    for child in element:
        _tidy(child, prefix, rules)
        kept += child if child.tag == "g" and not child.attrib else [child]
    element[:] = kept
