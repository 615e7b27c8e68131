"""Parsing a problem file's `[[sources]]` sections a batch at a time: as dictionaries they take a kilobyte each."""

import itertools
import re
import tomllib
from collections.abc import Iterator
from typing import Any

BATCH = 1000
# Up to that many sections in a row. Each ends before the next line that opens with a bracket and a name.
_SECTIONS = re.compile(
    rf"(?:^[ \t]*+\[\[[ \t]*+sources[ \t]*+\]\].*+(?:\n(?![ \t]*+\[[\[ \t]*+[A-Za-z_\"']).*+)*+\n?){{1,{BATCH}}}+", re.M
)


def parse(text: str) -> tuple[dict[str, Any], Iterator[Any] | None]:
    """The document, and the tables of those sections if it was parsed without them."""
    spans = [] if '"""' in text or "'''" in text else [found.span() for found in _SECTIONS.finditer(text)]
    if not spans:
        return tomllib.loads(text), None
    # One empty section and blank lines stand for each batch, so that errors have their own lines.
    rest, done = [], 0
    for start, end in spans:
        rest += [text[done:start], "[[sources]]", "\n" * text.count("\n", start, end)]
        done = end
    table = tomllib.loads("".join(rest) + text[done:])
    if table["sources"] != [{}] * len(spans):  # some are spelt otherwise, or have tables of their own
        return tomllib.loads(text), None
    return table, itertools.chain.from_iterable(_batch(text, *span) for span in spans)


def _batch(text: str, start: int, end: int) -> list[Any]:
    try:
        return tomllib.loads(text[start:end])["sources"]
    except tomllib.TOMLDecodeError:
        return tomllib.loads("\n" * text.count("\n", 0, start) + text[start:end])["sources"]  # raises, with the line
