"""`offsets`: what misalignment costs a user's kernel, argument by argument."""

import functools
import inspect
import math
import numbers
import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from roofline.counting import check_kernel, name_of
from roofline.counting.arrays import is_array, library_of
from roofline.counting.snapshot import Snapshot, data_in
from roofline.hardware.discovery import find
from roofline.probes.offsets import LARGEST_OFFSET
from roofline.relocating import Arguments, leaves
from roofline.timing import BRIEF, SHORTEST_SAMPLE, interleave

ALL = "all"  # stands for every array at once
CONTROLS = 9  # aligned cases among the rivals
SAMPLES = 5  # at least, of each case
MOST_OFFSET = 4096


def offsets(
    fn: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    offsets: Iterable[int] = range(LARGEST_OFFSET + 1),
    budget: float = 2.0,
) -> pd.DataFrame:
    """Time `fn(*args, **kwargs)` with each array in turn, and then all, `offsets` elements past an aligned address.

    The kernel runs on copies. The table has the columns argument, offset, seconds and relative, which is the time
    over that of the aligned call. `attrs["noise"]` is how far `relative` strays among calls that are all aligned.
    The cases share `budget` seconds, exceeded only to take five samples of each.
    """
    check_kernel(fn)
    wanted = _checked(offsets, budget, kwargs)
    arguments = Arguments(dict(zip(_names(fn, len(args)), args, strict=True)), dict(kwargs or {}))
    moves = {name: {name} for name in arguments.blocks}
    moves |= {ALL if ALL not in moves else f"{ALL} arrays": set(moves)} if len(moves) > 1 else {}
    cases = {
        (name, offset): dict.fromkeys(moved, offset) for name, moved in moves.items() for offset in wanted if offset
    }
    arguments.allocate(max(wanted))
    rest = Snapshot(*data_in(fn, *arguments.others))  # arrays that are no arguments
    try:
        trial = _Trial(fn, arguments)
        if wrong := [_describe(moved) for moved in cases.values() if not trial.agrees(moved)]:
            message = f"{name_of(fn)} gives other results in {len(wrong)} of {len(cases)} cases, first with {wrong[0]}"
            warnings.warn(f"{message}; it may rely on alignment", stacklevel=2)
        controls: dict[Any, dict[str, int]] = {k: {} for k in range(CONTROLS)}
        calls = {key: functools.partial(trial.sample, moved) for key, moved in (cases | controls).items()}
        timings = interleave(calls, trial.device, budget, SAMPLES, self_timed=True, shuffled=True)
    finally:
        rest.restore()
    aligned = [timings[key].median for key in controls]
    baseline = statistics.median(aligned)
    rows = [(name, offset, timings[name, offset].median if offset else baseline) for name in moves for offset in wanted]
    table = pd.DataFrame(rows, columns=["argument", "offset", "seconds"])
    table["relative"] = table["seconds"] / baseline
    table.attrs["noise"] = max(abs(seconds / baseline - 1) for seconds in aligned)
    return table


def _checked(offsets: Any, budget: Any, kwargs: Any) -> list[int]:
    """The distinct offsets in order, from 0."""
    if not (isinstance(budget, numbers.Real) and 0 < float(budget) < math.inf):
        raise ValueError(f"the time budget must be a positive number of seconds, not {budget!r}")
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise ValueError(f"kwargs must map the names of arguments to their values, but is a {type(kwargs).__name__}")
    if not isinstance(offsets, Iterable):
        raise ValueError(f"offsets must be a list or a range, not {offsets!r}")
    found = {0}
    for offset in offsets:
        if not (isinstance(offset, int | np.integer) and 0 <= offset <= MOST_OFFSET):
            raise ValueError(f"each offset must be a whole number from 0 to {MOST_OFFSET}, not {offset!r}")
        found.add(int(offset))
    return sorted(found)


def _names(fn: Callable[..., Any], count: int) -> list[str]:
    """Of the first `count` arguments: the parameter's name, or else the position."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):  # it is built in
        return [str(k) for k in range(count)]
    named = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return [named[k] if k < len(named) else str(k) for k in range(count)]


def _describe(moved: Mapping[str, int]) -> str:
    return f"{', '.join(sorted(moved))} at offset {max(moved.values())}" if moved else "aligned arrays"


class _Trial:
    """Calls of a kernel with some of its arrays `moved`, each to an offset. All start from the user's values."""

    def __init__(self, fn: Callable[..., Any], arguments: Arguments) -> None:
        self._fn, self._arguments = fn, arguments
        self.device = find("gpu" if any(block.device.kind == "gpu" for block in arguments.blocks.values()) else "cpu")
        returned = self._call({})
        arguments.note_writes()
        self._truth = [array.copy() for array in self._results(returned)]
        self._repeatable = True
        self._repeatable = self.agrees({})  # not so a kernel that draws random numbers, or keeps a state
        self._repeats, self._brief = 1, False
        seconds = min(self.sample({}) for _ in range(3))
        self._repeats, self._brief = math.ceil(SHORTEST_SAMPLE / seconds), seconds < BRIEF

    def _call(self, moved: Mapping[str, int]) -> Any:
        args, kwargs = self._arguments.placed(moved)
        try:
            returned = self._fn(*args, **kwargs)
            self.device.synchronize()
        except Exception as error:
            hint = ". If it needs alignment, pass only the `offsets` that it allows" if moved else ""
            message = f"{name_of(self._fn)} raised {type(error).__name__} with {_describe(moved)}: {error}"
            raise ValueError(message.rstrip(".") + hint) from error
        return returned

    def _results(self, returned: Any) -> list[Any]:
        found = (np.asarray(leaf) if isinstance(leaf, numbers.Number) else leaf for _, leaf in leaves("", returned))
        return [*filter(is_array, found), *self._arguments.written()]

    def agrees(self, moved: Mapping[str, int]) -> bool:
        """Whether the results are those of the aligned call, as far as can be told."""
        results = self._results(self._call(moved))
        return not self._repeatable or (len(results) == len(self._truth) and all(map(_close, results, self._truth)))

    def sample(self, moved: Mapping[str, int]) -> float:
        args, kwargs = self._arguments.placed(moved)
        call = functools.partial(self._fn, *args, **kwargs)
        if self._brief:
            call()  # placing the arrays has disturbed the caches
        return self.device.time(call, self._repeats)


def _close(found: Any, true: Any) -> bool:
    """To half the digits of the largest value, since alignment may change the order of a sum."""
    if found.shape != true.shape:
        return False
    if (same := found == true).all():
        return True
    if true.dtype.kind not in "fc":
        return False
    xp = library_of(true)
    with np.errstate(all="ignore"):
        tolerance = math.sqrt(np.finfo(true.dtype).eps) * xp.where(xp.isfinite(true), abs(true), 0).max()
        return bool((same | (abs(found - true) <= tolerance) | ((found != found) & (true != true))).all())
