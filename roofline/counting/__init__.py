"""`count`: the flops and bytes of ordinary NumPy or CuPy code, found by running it once under observation."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from roofline.counting.counters import framework_counter
from roofline.counting.following import Follower
from roofline.counting.ledger import Ledger, Uncountable, Work, refusals
from roofline.counting.reaching import reachable

__all__ = ["Uncountable", "Work", "check_kernel", "count", "name_of"]


def count(fn: Callable[..., Any], *args: Any, kwargs: Mapping[str, Any] | None = None) -> Work:
    """The work of `fn(*args, **kwargs)`. Arrays that it writes to are put back as they were.

    Bytes are compulsory traffic: each element that comes in is read once, each that stays is written once, and
    temporaries are free. Code that cannot be counted raises `Uncountable`, a ValueError that names it.
    """
    check_kernel(fn)
    ledger = Ledger()
    follower = Follower(ledger)
    token = refusals.set([])
    try:
        kwargs = dict(kwargs or {})
        if counter := framework_counter(fn, reachable(fn, args, kwargs)):
            result = counter.run_call(ledger, fn, args, kwargs)
        else:
            watched, stand_ins, named = follower.stand_in((fn, args, kwargs))
            with follower.watching():
                result = watched(*stand_ins, **named)
        if caught := refusals.get():
            raise caught[0]
        return ledger.close(result)
    except Uncountable:
        raise
    except Exception as error:
        raise Uncountable(f"{name_of(fn)}, which raised {type(error).__name__} ({error})") from error
    finally:
        refusals.reset(token)
        ledger.undo()
        follower.forget()


def check_kernel(fn: Any) -> None:
    if not callable(fn):
        raise ValueError(f"the kernel must be callable, not {type(fn).__name__}")
    if inspect.isgeneratorfunction(fn) or inspect.iscoroutinefunction(fn):
        raise ValueError(f"calling {name_of(fn)} only makes a generator or coroutine; pass a function that runs it")


def name_of(fn: Any) -> str:
    fn = getattr(fn, "func", fn)  # a partial
    return str(getattr(fn, "__name__", type(fn).__name__))
