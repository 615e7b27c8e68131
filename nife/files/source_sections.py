"""Parsing a problem file's `[[sources]]` sections a batch at a time: as dictionaries they take a kilobyte each."""

import contextlib
import itertools
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

BATCH = 1000
# It ends before the next line that opens with a bracket and a name.
_SECTION = r"""^[ \t]*\[\[[ \t]*sources[ \t]*\]\].*(?:\n(?![ \t]*\[[\[ \t]*[A-Za-z_"']).*)*\n?"""
# A line that is a heading, or a key and a value that JSON reads as TOML does if it reads it at all.
_PLAIN = re.compile(r'^(?:\[\[sources\]\]|([a-z_]+) *= *("[a-z0-9]+"|[-+.0-9eE, \[\]]+)) *$', re.MULTILINE)


def parse(text: str) -> tuple[dict[str, Any], Iterator[Any] | None]:
    """The document, and the tables of those sections if it was parsed without them."""
    batches = re.finditer(f"(?:{_SECTION}){{1,{BATCH}}}", text, re.MULTILINE)
    spans = [] if '"""' in text or "'''" in text else [found.span() for found in batches]
    if spans:
        gaps = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)], strict=True)
        # An empty section stands for each batch. If the rest then fails, or adds to them, the whole must be parsed.
        with contextlib.suppress(tomllib.TOMLDecodeError):
            table = tomllib.loads("[[sources]]\n".join(text[start:end] for start, end in gaps))
            if table["sources"] == [{}] * len(spans):
                return table, itertools.chain.from_iterable(_batch(text, *span) for span in spans)
    return tomllib.loads(text), None


def _batch(text: str, start: int, end: int) -> list[Any]:
    with contextlib.suppress(ValueError):
        return _plain_sections(text[start:end])
    try:
        return tomllib.loads(text[start:end])["sources"]
    except tomllib.TOMLDecodeError:
        return tomllib.loads("\n" * text.count("\n", 0, start) + text[start:end])["sources"]  # raises, with the line


def _plain_sections(text: str) -> list[Any]:
    """Sections as a program writes them, read several times as fast as `tomllib` does."""
    entries = _PLAIN.findall(text)
    if len(entries) != sum(map(bool, text.split("\n"))):
        raise ValueError("some lines are not plain")
    document = "".join([f',"{key}":{value}' if key else "},{" for key, value in entries])
    sections = json.loads(f"[{document[2:]}}}]".replace("{,", "{"))
    if len(sections) + sum(map(len, sections)) != len(entries):
        raise ValueError("a key is repeated")
    return sections
