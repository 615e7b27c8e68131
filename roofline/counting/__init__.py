"""`count`: the flops and bytes of ordinary NumPy or CuPy code, found by running it once under observation."""

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from roofline.counting.counters import framework_counter, is_mixed, watching
from roofline.counting.following import Follower
from roofline.counting.ledger import Ledger, Work
from roofline.counting.libraries import place
from roofline.counting.reaching import reachable
from roofline.counting.refusal import Uncountable, refusals
from roofline.counting.snapshot import Snapshot, uninterrupted

__all__ = ["Uncountable", "Work", "check_kernel", "count", "count_call", "name_of"]


def count(fn: Callable[..., Any], *args: Any, kwargs: Mapping[str, Any] | None = None) -> Work:
    """The work of `fn(*args, **kwargs)`. Arrays that it writes to are put back as they were.

    Bytes are compulsory traffic: each element that comes in is read once, each that stays is written once, and
    temporaries are free. Code that cannot be counted raises `Uncountable`, a ValueError that names it.
    """
    check_kernel(fn)
    return count_call(fn, args, dict(kwargs or {}))


def count_call(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], saved: Snapshot | None = None
) -> Work:
    """With `saved`, the call's data is put back from that, and not copied again. After an error, the caller does so."""
    token = refusals.set([])
    try:
        work = _count(fn, args, kwargs, saves=saved is None)
    except Uncountable:
        raise
    except Exception as error:
        if caught := refusals.get():
            raise caught[0] from None
        raise _explained(error, fn, args, kwargs) from error
    finally:
        refusals.reset(token)
    if saved:
        saved.restore()
    return work


def _count(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], saves: bool) -> Work:
    ledger = Ledger(saves)
    reach = functools.cache(lambda: reachable(fn, args, kwargs))
    counter = framework_counter(fn, reach)
    follower = Follower(ledger, counter.PACKAGES if counter else ())
    snapshot = Snapshot(fn, args, kwargs) if counter else None
    followed = functools.partial(follower.call, fn)
    try:
        with watching(ledger, reach, follower.real):
            if counter:
                counter.run_call(ledger, followed if is_mixed(counter, reach()) else fn, args, kwargs)
            else:
                followed(*args, **kwargs)
        if caught := refusals.get():
            raise caught[0]
        return ledger.close(follower.outputs)
    finally:
        with uninterrupted():
            ledger.undo()
            follower.forget()
            if snapshot:
                snapshot.restore()


def _explained(error: Exception, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Uncountable:
    """Run the kernel as it is, to tell an error of its own from one that the counting caused."""
    snapshot = Snapshot(fn, args, kwargs)
    try:
        fn(*args, **kwargs)
    except Exception as own:
        return Uncountable(f"{name_of(fn)}, which raised {type(own).__name__} ({own})")
    finally:
        snapshot.restore()
    where = place(reversed(list(traceback.walk_tb(error.__traceback__))))
    return Uncountable(f"{where}, which runs as it is but not while its arrays are watched")


def check_kernel(fn: Any) -> None:
    if not callable(fn):
        raise ValueError(f"the kernel must be callable, not {type(fn).__name__}")
    if inspect.isgeneratorfunction(fn) or inspect.iscoroutinefunction(fn):
        raise ValueError(f"calling {name_of(fn)} only makes a generator or coroutine; pass a function that runs it")


def name_of(fn: Any) -> str:
    fn = getattr(fn, "func", fn)  # a partial
    return str(getattr(fn, "__name__", type(fn).__name__))
