"""The stiffness operator, on any back end."""

import importlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nife.backends import precision, resolve
from nife.checks import instance
from nife.sem import geometry
from nife.sem.counts import is_indirect, kernel_counts
from nife.sem.mesh import Mesh
from nife.sem.tuning import GpuTuning
from roofline.hardware.cpu import cpu
from roofline.hardware.device import Device
from roofline.hardware.gpu import gpu, launches_only

WIDTHS = ("scalar", "128", "256", "512")


class Stiffness(Protocol):
    """K·u as one back end computes it."""

    source: str

    def bind(self, u: Any, out: Any) -> Callable[[], None]: ...


def vector_lanes(width: int | str | None, dtype: DTypeLike) -> int:
    """How many elements a vector of `width` bits holds; by default the host's widest."""
    if width is None:
        return cpu().lanes(dtype)
    if str(width) not in WIDTHS:
        raise ValueError(f"width must be 'scalar', 128, 256 or 512, not {width!r}")
    if width == "scalar":
        return 1
    if int(width) > cpu().vector_bits:
        raise ValueError(f"this processor has no {width}-bit vectors; its widest are {cpu().vector_bits} bits")
    return int(width) // 8 // np.dtype(dtype).itemsize


class InternalForces:
    """K·u for an isotropic elastic solid, so that M ü = f - K·u. Fields are (3, points).

    `lam` and `mu` are numbers, or arrays with a value per element, per point, or per entry of the connectivity.
    `access` is "indirect", through an index table, or "direct", which needs a structured block. `backend` is "numpy",
    "numba", "cupy" or "auto". `width`, "scalar" or a vector's bits, and `threads` are for Numba, and `tuning`
    is for CuPy.
    """

    def __init__(
        self,
        mesh: Mesh,
        lam: ArrayLike,
        mu: ArrayLike,
        access: str = "indirect",
        backend: str = "auto",
        dtype: DTypeLike = "float32",
        width: int | str | None = None,
        threads: int | None = None,
        tuning: GpuTuning | None = None,
    ) -> None:
        instance(Mesh, "mesh", mesh)
        tuned = width is not None or threads is not None
        backend, dtype = "numba" if backend == "auto" and tuned else resolve(backend), precision(dtype)
        if tuned and backend != "numba":
            raise ValueError(f"width and threads apply to the numba backend, not to {backend}")
        if tuning is not None and backend != "cupy":
            raise ValueError(f"tuning applies to the cupy backend, not to {backend}")
        self.tuning = instance(GpuTuning, "tuning", tuning or GpuTuning()) if backend == "cupy" else None
        if not is_indirect(access) and mesh.block is None:
            raise ValueError("direct access needs one structured block, numbered as by box_mesh; use access='indirect'")
        lam, mu = geometry.per_point(mesh, lam, "lam"), geometry.per_point(mesh, mu, "mu")
        geometry.require(mu >= 0, "mu is negative")
        geometry.require(lam > mu * (-2 / 3), "the bulk modulus, lam + 2 mu / 3, is not positive")

        self.mesh, self.access, self.backend, self.dtype = mesh, access, backend, dtype
        self.device: Device = gpu() if backend == "cupy" else cpu()
        self.counts = kernel_counts(mesh.order, access, dtype, mesh.size / mesh.elements)  # per element
        for device in {self.device, cpu()}:
            device.require(self.counts.bytes * mesh.elements, "the operator")
        options: tuple[Any, ...] = (self.tuning,) if self.tuning else ()
        if backend == "numba":
            options = vector_lanes(width, dtype), cpu().thread_count(threads)
        module = importlib.import_module(f"nife.sem.on_{backend}")
        kind = getattr(module, f"{backend.title()}Stiffness")
        self._kernel: Stiffness = kind(mesh, lam, mu, is_indirect(access), self.dtype, *options)

    @property
    def source(self) -> str:
        """The code of the kernel."""
        return self._kernel.source

    @launches_only
    def __call__(self, u: Any, out: Any = None) -> Any:
        """The forces, in `out` if given. On a GPU, a CuPy array gives a CuPy array; anything else gives NumPy's."""
        xp = self.device.xp
        resident = isinstance(u, xp.ndarray)
        field = u if resident else np.asarray(u)
        if field.dtype.kind not in "iuf":
            raise ValueError(f"u must be real numbers, not {field.dtype}")
        result = self.device.empty((3, self.mesh.size), self.dtype) if out is None else out
        self.bind(xp.asarray(field, self.dtype, order="C"), result)()
        return result if resident or out is not None else self.device.to_host(result)

    def bind(self, u: Any, out: Any) -> Callable[[], None]:
        """A call that writes K·u to `out` for whatever `u` then holds, with no checks or copies: for time loops."""
        xp, shape = self.device.xp, (3, self.mesh.size)
        for name, array in ("u", u), ("out", out):
            if not isinstance(array, xp.ndarray):
                raise ValueError(f"{name} must be a {xp.__name__} array, not {type(array).__name__}")
            if array.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
            if array.dtype != self.dtype or not array.flags.c_contiguous:
                raise ValueError(f"{name} must be a C-contiguous array of {self.dtype}")
        if not getattr(out.flags, "writeable", True):
            raise ValueError("out is read-only")
        if xp.may_share_memory(u, out):
            raise ValueError("out must not overlap u")
        return self._kernel.bind(u, out)
