"""Figures in words, and tables for a terminal or a notebook."""

import html
import math
from collections.abc import Iterable, Sequence


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def known_digits(spread: float) -> int:
    """Of a time whose samples spread that much."""
    return 3 if spread < 0.03 else 2 if spread < 0.5 else 1


def quantity(value: float, unit: str, digits: int = 3) -> str:
    """With a decimal prefix, such as "51.9 TFLOP/s"."""
    value = rounded(value, digits)
    power = min(int(math.log10(max(value, 1)) // 3), 5)
    return f"{value / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}"


def duration(seconds: float, digits: int = 3) -> str:
    seconds = rounded(seconds, digits)
    scales = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"), (1e-12, "ps")
    scale, unit = next((pair for pair in scales if seconds >= pair[0]), (1e-15, "fs") if seconds else (1e-9, "ns"))
    return f"{seconds / scale:,.4g} {unit}"


def amount(count: float) -> str:
    """Two figures, such as "4.2 million"."""
    count = rounded(count, 2)
    scales = (1e12, " trillion"), (1e9, " billion"), (1e6, " million")
    scale, word = next((pair for pair in scales if count >= pair[0]), (1, ""))
    return f"{count / scale:,g}{word}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{rounded(100 * share, 2):g}%"


def times(factor: float) -> str:
    return f"{factor:.1f}x" if factor < 9.95 else f"{rounded(factor, 2):,.0f}x"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def printable(text: object) -> str:
    """Users' text on one line, with nothing that would steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def as_text(title: str, rows: Sequence[Sequence[str]] = (), notes: Iterable[str] = ()) -> str:
    """A title, rows in aligned columns, and notes, one to a line."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n  ".join(map(printable, (title, *lines, *notes)))


def as_html(title: str, rows: Sequence[Sequence[str]] = (), notes: Iterable[str] = (), lead: str = "") -> str:
    """The same for a notebook. The first row is the table's header."""

    def element(tag: str, text: str) -> str:
        return f'<{tag} style="text-align:left">{html.escape(printable(text))}</{tag}>'

    lines = ("".join(element("td" if index else "th", cell) for cell in row) for index, row in enumerate(rows))
    table = "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>" if rows else ""
    parts = element("strong", title), element("p", lead) * bool(lead), table, *(element("p", note) for note in notes)
    # The classes keep MathJax from reading dollar signs in a name as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
