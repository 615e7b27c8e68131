"""Streaming a result to a NetCDF-4 file that is readable after every piece."""

import io
import itertools
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import h5netcdf
import h5py
import numpy as np
from numpy.typing import NDArray

from nife.box import Box, slab_planes, slices
from nife.files import layout
from nife.physics.problem import FIELDS, Problem
from roofline.writing import start_like

TRACE_CHUNK = (256, 3, 128)
HEADROOM = 1 << 16  # bytes, for the index of the chunks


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
        dtype: np.dtype[Any],
        attrs: Mapping[str, Any],
        overwrite: bool = False,
    ) -> None:
        self._target, self.steps, self.step = path.resolve(), problem.steps, 0
        self.path = _draft(self._target) if overwrite and path.exists() else self._target
        header = _header(problem, checkpoints, dtype, attrs)
        needed = len(header) + layout.data_bytes(problem, checkpoints, dtype)
        free = shutil.disk_usage(self.path.parent).free
        if needed > free:
            raise ValueError(f"{path} needs {needed / 1e6:,.1f} MB, but its disk has {free / 1e6:,.1f} MB free")
        self._raw = self.path.open("x+b")  # where there is no fallocate, the C library's substitute reads the file
        try:
            if self.path != self._target:
                start_like(self._target, self.path)
            self._raw.write(header)
            self._raw.flush()
        except OSError as error:
            self.path.unlink()
            raise OSError(f"cannot write {path}: {error.strerror}") from error
        self._file = h5py.File(self.path, "r+", locking=False)  # so that a run can be looked at while it goes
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
        size = math.prod(counts) * (math.prod(data.chunks) * data.dtype.itemsize + 256) + HEADROOM
        try:
            os.posix_fallocate(self._raw.fileno(), self._file.id.get_filesize(), size)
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


def _header(problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> bytes:
    """A file with its coordinates and attributes, and no data yet."""
    coordinates, shapes = layout.coordinates(problem, checkpoints), layout.data_shapes(problem, checkpoints)
    snapshot = (1, 1, slab_planes(problem.shape), *problem.shape[1:])
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.dimensions = {name: len(at) for name, (about, at) in coordinates.items() if about.dims == (name,)}
        for name, (about, at) in coordinates.items():
            values = at.astype(h5py.string_dtype()) if at.dtype.kind == "U" else at
            file.create_variable(name, about.dims, values.dtype, values).attrs.update(about.attrs)
        for name, about in layout.DATA.items():
            wanted = snapshot if name in FIELDS else TRACE_CHUNK
            chunks = tuple(max(1, min(pair)) for pair in zip(wanted, shapes[name], strict=True))
            variable = file.create_variable(name, about.dims, dtype, fillvalue=np.nan, chunks=chunks)
            labels = [key for key, (other, _) in coordinates.items() if key != other.dims[0] in about.dims]
            variable.attrs.update(about.attrs, coordinates=" ".join(labels))
        # Both have a fixed size, so that changing them needs no disk space.
        file.attrs.update(attrs, status=np.bytes_("incomplete"), steps_done=0)
    return image.getvalue()
