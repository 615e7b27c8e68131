"""Packing and unpacking a halo on a GPU."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from roofline.codegen.source import render, with_real
from roofline.hardware.gpu import gpu
from roofline.integers import ceil_div

THREADS = 256


def cuda_source(dtype: DTypeLike) -> str:
    return with_real(dtype, render(__file__, "halo.cu"))


class Packer:
    """Moves values between a contiguous buffer and a table of addresses."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._kernel = gpu().kernel(cuda_source(dtype), "move")

    def move(self, buffer: Any, places: Any, packing: bool) -> None:
        arguments = buffer, places, np.int64(len(places)), np.int32(packing)
        self._kernel((ceil_div(len(places), THREADS),), (THREADS,), arguments)
