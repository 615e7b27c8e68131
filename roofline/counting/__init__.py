"""`count`: the flops and bytes of ordinary NumPy or CuPy code, found by running it once under observation."""

from collections.abc import Callable
from typing import Any

from roofline.counting.following import Follower
from roofline.counting.ledger import Ledger, Uncountable, Work

__all__ = ["Uncountable", "Work", "count", "name_of"]


def count(fn: Callable[..., Any], *args: Any) -> Work:
    """The work of `fn(*args)`. Arrays that it writes to are put back as they were.

    Bytes are compulsory traffic: each element that comes in is read once, each that stays is written once, and
    temporaries are free. Code that cannot be counted raises `Uncountable`, a ValueError that names it.
    """
    if not callable(fn):
        raise ValueError(f"the kernel must be callable, not {type(fn).__name__}")
    ledger = Ledger()
    follower = Follower(ledger)
    try:
        result = follower.stand_in(fn)(*map(follower.stand_in, args))
        return ledger.close(result)
    except Uncountable:
        raise
    except Exception as error:
        raise Uncountable(f"{name_of(fn)}, which raised {type(error).__name__} ({error})") from error
    finally:
        ledger.undo()
        follower.forget()


def name_of(fn: Any) -> str:
    fn = getattr(fn, "func", fn)  # a partial
    return str(getattr(fn, "__name__", type(fn).__name__))
