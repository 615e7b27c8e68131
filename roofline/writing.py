"""Writing users' files: whole or not at all, and with their text kept as text."""

import contextlib
import errno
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
    if Path(path).is_fifo() or Path(path).is_char_device():  # holds nothing to lose, and must stay what it is
        yield Path(path)
        return
    if not target.parent.is_dir():
        raise ValueError(f"{path} cannot be written, as there is no folder {Path(path).parent}")
    if target.is_dir():
        raise ValueError(f"{path} is a folder")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.exists():
            start_like(target, draft)
        yield draft
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)


def start_like(old: Path, draft: Path) -> None:
    """Create `draft`, open to no more users than `old`. A write-protected file is not to be replaced."""
    if not os.access(old, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft.touch(0o600)
    with contextlib.suppress(OSError):  # a group that is not ours, or a file system without modes
        os.chown(draft, -1, old.stat().st_gid)
    with contextlib.suppress(OSError):
        shutil.copymode(old, draft)


def inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def original(cell: str) -> str:
    """The text that `inert` was given."""
    return cell.removeprefix("'") if FORMULA.match(cell) else cell
