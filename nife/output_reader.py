"""Opening a file that `nife run` wrote."""

import os
from pathlib import Path

import xarray as xr

from nife.files.layout import DATA, FORMAT

NEEDED = {"nife_format", "status", "steps_done", "dt", "source_displacement"}


def open_output(path: str | os.PathLike[str]) -> xr.Dataset:
    """The file, read on demand. Of an incomplete run, only the checkpoints and steps that were finished."""
    if not Path(path).is_file():
        raise ValueError(f"there is no file {path}")
    try:
        data = xr.open_dataset(Path(path), engine="h5netcdf", cache=False, phony_dims="sort")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a readable NetCDF-4 file: {error}") from error
    try:
        if (found := data.attrs.get("nife_format", 0)) > FORMAT:
            raise ValueError(f"{path} has output format {found}, but this Nife reads up to {FORMAT}; upgrade it")
        laid_out = all(name in data and data[name].dims == about.dims for name, about in DATA.items())
        if not laid_out or not data.attrs.keys() >= NEEDED:
            raise ValueError(f"{path} is not an output of `nife run`")
    except ValueError:
        data.close()
        raise
    if data.attrs["status"] == "complete":
        return data
    done = int(data.attrs["steps_done"]) or -1  # a snapshot at step 0 counts once a later step is in
    finished = data.sel(checkpoint=slice(done), step=slice(done))
    finished.set_close(data.close)
    return finished
