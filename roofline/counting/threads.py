"""Refusing work that a call hands to another thread, where the tracing of PyTorch and JAX does not follow."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from typing import Any
from unittest import mock

from roofline.counting.libraries import is_installed, is_own, module_of
from roofline.counting.refusal import Uncountable


@contextlib.contextmanager
def on_this_thread(library: str) -> Iterator[None]:
    caller = threading.current_thread()

    def guarded(method: Any) -> Any:
        def guard(self: Any, /, *args: Any, **options: Any) -> Any:
            module = module_of(getattr(self, "_target", None) or self)
            hands_over = not isinstance(self, threading.Thread) or (is_own(module) and not is_installed(module))
            if hands_over and threading.current_thread() is caller:
                raise Uncountable(f"{library} code that hands work to Python's threads")
            return method(self, *args, **options)

        return guard

    with contextlib.ExitStack() as stack:
        for kind, name in (threading.Thread, "start"), (ThreadPoolExecutor, "submit"), (ThreadPool, "_check_running"):
            stack.enter_context(mock.patch.object(kind, name, guarded(getattr(kind, name))))
        yield
