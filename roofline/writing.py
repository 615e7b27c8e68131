"""Writing users' files: whole or not at all, and with their text kept as text."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

FORMULA = re.compile(r"'*([\t\r]|\s*[-=+@])")  # with any apostrophes before it, so that adding one can be undone


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft for the block to write, which then takes the place of `path`. After an error, `path` is as it was."""
    target = Path(path).resolve()  # a link keeps pointing to the file
    if not target.parent.is_dir():
        raise ValueError(f"{path} cannot be written, as there is no folder {Path(path).parent}")
    if target.is_dir():
        raise ValueError(f"{path} is a folder")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)


def inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def original(cell: str) -> str:
    """The text that `inert` was given."""
    return cell.removeprefix("'") if FORMULA.match(cell) else cell
