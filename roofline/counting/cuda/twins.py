"""A kernel's instrumented twin, loaded on the GPU."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from roofline.codegen.ptx.instrumenting import Instrumented, instrument
from roofline.codegen.ptx.parsing import UnsupportedPtx
from roofline.counting.refusal import Uncountable
from roofline.hardware.gpu import gpu
from roofline.integers import ceil_div


@dataclass(frozen=True)
class Code:
    """A compiled kernel of any library."""

    name: str  # for messages
    entry: str  # its name in the PTX
    ptx: Callable[[], str]
    function: int | None = None  # the driver's handle, through which the twin gets the module's variables
    keep: Any = None  # what keeps the handle valid


def load(ptx: str) -> Any:
    """A CuPy module. The driver would refuse PTX from a newer compiler even if it uses nothing new."""
    cuda = gpu().xp.cuda
    major, minor = divmod(cuda.runtime.driverGetVersion() // 10, 100)
    newest = major - 4, minor - (major == 12 and minor > 5)
    module = cuda.Module()
    lowered = re.sub(
        r"\.version\s+(\d+)\.(\d+)", lambda v: ".version {}.{}".format(*min((int(v[1]), int(v[2])), newest)), ptx
    )
    module.load(lowered.encode())
    return module


class Twin(NamedTuple):
    code: Instrumented
    function: Any  # of CuPy


@functools.lru_cache(128)
def _twin(device: int, ptx: str, entry: str, depth: int, registers: int, stamps: bool) -> Twin:
    code = instrument(ptx, entry, depth, registers, stamps)
    return Twin(code, load(code.ptx).get_function(entry))


def twin_of(code: Code, depth: int, grid: tuple[int, ...], block: tuple[int, ...], shared: int, stamps: bool) -> Twin:
    cuda = gpu().xp.cuda
    try:
        twin = _twin(cuda.Device().id, code.ptx(), code.entry, depth, _registers(code, grid, block), stamps)
    except UnsupportedPtx as error:
        raise Uncountable(f"the kernel {code.name}, which has {error}") from None
    except cuda.driver.CUDADriverError as error:
        raise Uncountable(f"the kernel {code.name}, whose PTX the driver does not take ({error})") from None
    if shared:
        cuda.driver.funcSetAttribute(
            twin.function.ptr, cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared
        )
    return twin


def _registers(code: Code, grid: tuple[int, ...], block: tuple[int, ...]) -> int:
    """As many as let a block run. Blocks that all run at once may wait for each other, so the twin's must too."""
    device, driver = gpu(), gpu().xp.cuda.driver

    def most(blocks: int) -> int:
        warps = ceil_div(blocks * ceil_div(math.prod(block), 32), 4) * 4
        return min(device.properties["regsPerMultiprocessor"] // (32 * warps) // 8 * 8, 255)

    together = most(ceil_div(math.prod(grid), device.multiprocessors))
    used = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, code.function) if code.function else 0
    return together if together >= max(used, 32) else most(1)
