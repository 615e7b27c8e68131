"""The error for code that cannot be counted."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

refusals: ContextVar[list["Uncountable"]] = ContextVar("refusals")  # of the current count; a kernel may catch them


class Uncountable(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"cannot count {what}; give flops= and bytes= to measure()")
        self.what = what
        refusals.get([]).append(self)


@contextlib.contextmanager
def deferred() -> Iterator[list[str]]:
    """Catch a refusal that matters only if the kernel uses the thing refused. The list gets what that was."""
    reasons: list[str] = []
    token = refusals.set([])
    try:
        yield reasons
    except Uncountable as refusal:
        reasons.append(refusal.what)
    finally:
        refusals.reset(token)
