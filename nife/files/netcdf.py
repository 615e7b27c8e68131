"""Streaming a result to a NetCDF-4 file that is readable after every piece."""

import contextlib
import io
import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

import h5netcdf
import h5py
import numpy as np
from numpy.typing import NDArray

from nife.box import Box, slab_planes, slices
from nife.files import layout
from nife.physics.problem import FIELDS, Problem
from nife.solver.driver import trace_steps
from roofline.writing import start_like

TRACE_CHUNK = (256, 3, 128)
HEADROOM = 1 << 16  # bytes, for the index of the chunks
CLOCK_PIECE = 1 << 18  # values of a coordinate that are written at a time


def check_target(path: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse an output path that would lose something, or that cannot be written."""
    if not path.exists():
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    elif not path.is_file():
        raise ValueError(f"cannot write {path}: it is not an ordinary file")
    elif any(map(path.samefile, inputs)):
        raise ValueError(f"cannot write {path}: it is an input of this run")
    elif not overwrite:
        raise ValueError(f"{path} exists; pass --overwrite to replace it")


def check_room(path: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(path.resolve().parent).free):
        raise ValueError(f"{path} needs {size / 1e6:,.1f} MB, but its disk has {free / 1e6:,.1f} MB free")


@contextlib.contextmanager
def prepared(
    path: Path, problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any], text: Callable[[], str]
) -> Iterator[IO[bytes]]:
    """The start of the output, in a file without a name, if all of it will fit.

    It is made before the solver's set-up, since the `text` of many sources takes as much memory as their tables.
    """
    check_room(path, size := layout.result_bytes(problem, checkpoints, dtype))
    image = _header(problem, checkpoints, dtype, layout.problem_attributes(problem, text()))
    check_room(path, size + len(image))
    with contextlib.ExitStack() as stack:
        try:
            header = stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=path.resolve().parent))
            while image:
                image = image[header.write(image) :]
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror}") from error
        del image
        yield header


class FileSink:
    """What has not been written reads as NaN, and `status` is "incomplete" until the last step is in.

    A file that is to be overwritten stays until then, and `path` is another name beside it.
    HDF5 does not survive a failed write, so disk space is claimed before each piece and a full disk fails there.
    """

    def __init__(
        self,
        path: Path,
        problem: Problem,
        checkpoints: Sequence[int],
        header: IO[bytes],
        solver_attributes: Mapping[str, Any],
        overwrite: bool = False,
    ) -> None:
        self._target, self.steps, self.step = path.resolve(), problem.steps, 0
        self.path = _draft(self._target) if overwrite and path.exists() else self._target
        with contextlib.ExitStack() as undo:
            # Where there is no fallocate, the C library's substitute reads the file.
            self._raw = undo.enter_context(self.path.open("x+b", buffering=0))
            undo.callback(self.path.unlink)
            try:
                if self.path != self._target:
                    start_like(self._target, self.path)
                with header, self.path.open("r+b") as start:
                    header.seek(0)
                    shutil.copyfileobj(header, start)
            except OSError as error:
                raise OSError(f"cannot write {path}: {error.strerror}") from error
            # Without a lock, a run can be looked at while it goes.
            self._file = undo.enter_context(h5py.File(self.path, "r+", locking=False))
            clocks = {name: self._file[name] for name in layout.CLOCKS}
            self._reserve(sum(values.nbytes for values in clocks.values()))
            self._file.attrs.update(solver_attributes)
            for name, values in clocks.items():
                for part in (slice(first, first + CLOCK_PIECE) for first in range(0, len(values), CLOCK_PIECE)):
                    values[part] = layout.clock(name, problem, checkpoints, part)
            self._file.flush()
            undo.pop_all()
        self._data = {name: self._file[name] for name in layout.DATA}

    def put(self, field: str, checkpoint: int, box: Box, values: NDArray[Any]) -> None:
        data, corner = self._data[field], [span.start for span in box]
        region = slice(checkpoint, checkpoint + 1), slice(0, 3), *slices(box)
        self._claim(data, region)
        if values.shape[1:] == data.chunks[2:] and not np.mod(corner, data.chunks[2:]).any():
            for i, chunk in enumerate(np.ascontiguousarray(values, data.dtype)):  # spares a fill and a copy
                data.id.write_direct_chunk((checkpoint, i, *corner), chunk)
        else:
            data[region] = values[None]
        self._file.flush()

    def reach(self, step: int, traces: NDArray[Any]) -> None:
        if traces.size:
            data = self._data["traces"]
            region = slice(0, len(traces)), slice(0, 3), slice(step - traces.shape[-1], step)
            self._claim(data, region)
            data[region] = traces
            self._file.flush()  # before the attributes say so
        self._file.attrs.modify("steps_done", step)
        if step == self.steps:
            self._file.attrs.modify("status", np.bytes_("complete"))
        self._file.flush()
        self.step = step

    def _claim(self, data: h5py.Dataset, region: tuple[slice, ...]) -> None:
        counts = (math.ceil(part.stop / n) - part.start // n for part, n in zip(region, data.chunks, strict=True))
        self._reserve(math.prod(counts) * (math.prod(data.chunks) * data.dtype.itemsize + 256))

    def _reserve(self, size: int) -> None:
        try:
            os.posix_fallocate(self._raw.fileno(), self._file.id.get_filesize(), size + HEADROOM)
        except OSError as error:
            raise OSError(f"cannot write {self.path}: {error.strerror}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._raw, self._file:
            self._file.flush()
            self._raw.truncate(self._file.id.get_filesize())  # give back what was claimed and not used
        if self.path != self._target and self.step == self.steps and not any(error):
            with self.path.open("ab") as file:
                os.fsync(file.fileno())
            self.path.replace(self._target)


def _draft(target: Path) -> Path:
    """A free name beside `target`."""
    marks = itertools.chain(["incomplete"], (f"incomplete-{n}" for n in itertools.count(2)))
    return next(path for mark in marks if not (path := target.with_stem(f"{target.stem}.{mark}")).exists())


def _header(problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> memoryview:
    """A file with its places and attributes, and no clocks or data yet."""
    places, shapes = layout.places(problem), layout.data_shapes(problem, checkpoints)
    coordinates = {name: about for name, (about, _) in (*layout.CLOCKS.items(), *places.items())}
    snapshot = (1, 1, slab_planes(problem.shape), *problem.shape[1:])
    traces = (*TRACE_CHUNK[:2], min(TRACE_CHUNK[2], trace_steps(problem)))
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.dimensions = {
            dim: size for name, about in layout.DATA.items() for dim, size in zip(about.dims, shapes[name], strict=True)
        }
        for name, (about, lag) in layout.CLOCKS.items():
            file.create_variable(name, about.dims, np.int64 if lag is None else float).attrs.update(about.attrs)
        for name, (about, at) in places.items():
            values = at.astype(h5py.string_dtype()) if at.dtype.kind == "U" else at
            file.create_variable(name, about.dims, values.dtype, values).attrs.update(about.attrs)
        for name, about in layout.DATA.items():
            wanted = snapshot if name in FIELDS else traces
            chunks = tuple(max(1, min(pair)) for pair in zip(wanted, shapes[name], strict=True))
            variable = file.create_variable(name, about.dims, dtype, fillvalue=np.nan, chunks=chunks)
            labels = [key for key, other in coordinates.items() if key != other.dims[0] in about.dims]
            variable.attrs.update(about.attrs, coordinates=" ".join(labels))
        # Both have a fixed size, so that changing them needs no disk space.
        file.attrs.update(status=np.bytes_("incomplete"), steps_done=0)
    with h5py.File(image, "r+") as file:  # h5netcdf would copy a text at four bytes a letter
        file.attrs.update(attrs)
    return image.getbuffer()
