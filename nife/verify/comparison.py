"""Comparing two results, in memory or on disk, at each checkpoint that they share."""

import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from nife.physics.problem import AXES, FIELDS
from nife.verify.verdict import Finding, Judge


class Comparison(NamedTuple):
    result: xr.Dataset
    reference: xr.Dataset
    findings: list[Finding]  # u and v at each checkpoint in turn, then the traces
    remarks: list[str]  # on what was left out

    @property
    def failure(self) -> Finding | None:
        """The first."""
        return next((found for found in self.findings if found.faults), None)

    @property
    def incomplete(self) -> bool:
        return any(data.attrs["status"] != "complete" for data in (self.result, self.reference))

    @property
    def passed(self) -> bool:
        return not self.failure and not self.incomplete

    @property
    def verdict(self) -> str:
        if self.failure:
            return f"FAILED: {self.failure.explain()}"
        return "FAILED: a run is incomplete, though it agrees as far as it goes" if self.incomplete else "passed"


def compare(result: xr.Dataset, reference: xr.Dataset, tolerance: float | None = None) -> Comparison:
    """Judge `result` against `reference`. By default, `tolerance` is what rounding in the narrower type explains."""
    _require_alike(result, reference)
    dtype = min(result["u"].dtype, reference["u"].dtype, key=lambda kind: kind.itemsize)
    judge = Judge(dtype, float(reference.attrs["dt"]), tolerance, float(reference.attrs["source_displacement"]))
    findings, remarks = [], []
    marks = result["checkpoint"].values, reference["checkpoint"].values
    for step in np.intersect1d(*marks).tolist():
        findings += judge.snapshot(step, _snapshot(result, step), _snapshot(reference, step))
    if alone := np.setxor1d(*marks).tolist():
        remarks.append(f"Checkpoints in only one of the two, not compared: {', '.join(map(str, alone))}.")
    if all(_same(result[f"receiver_{axis}"], reference[f"receiver_{axis}"]) for axis in AXES):
        steps = min(result.sizes["step"], reference.sizes["step"])
        findings += judge.traces(result["traces"].variable[..., :steps], reference["traces"].variable[..., :steps])
        if result.sizes["step"] != reference.sizes["step"]:
            remarks.append(f"The runs differ in length, so traces are compared up to step {steps}.")
    else:
        remarks.append("The receivers differ, so traces are not compared.")
    if not findings:
        raise ValueError("there is nothing to compare: the two share no finished checkpoint and no traces")
    return Comparison(result, reference, findings, remarks)


def _snapshot(data: xr.Dataset, step: int) -> dict[str, Any]:
    return {field: data[field].sel(checkpoint=step).variable for field in FIELDS}


def _same(a: xr.DataArray, b: xr.DataArray) -> bool:
    return a.shape == b.shape and np.allclose(a.values, b.values, rtol=1e-12, atol=0)


def _require_alike(a: xr.Dataset, b: xr.Dataset) -> None:
    for axis in AXES:
        if not _same(a[axis], b[axis]):
            one, other = (f"{data.sizes[axis]} nodes over {data[axis].values[-1]:g} m" for data in (a, b))
            raise ValueError(f"the meshes differ along {axis}: {one} against {other}")
    if not math.isclose(a.attrs["dt"], b.attrs["dt"], rel_tol=1e-12):
        raise ValueError(f"the time steps differ: {a.attrs['dt']:g} s against {b.attrs['dt']:g} s")
