"""Importing a package's names when they are first used.

asv imports `roofline.asv` from a clone, where none of our dependencies is installed, so even the loader has to wait.
"""

import functools
from collections.abc import Callable
from typing import Any


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package whose names are in the stub beside `file`."""

    @functools.cache
    def loader() -> Any:
        try:
            import lazy_loader
        except ImportError as error:  # so that `from package import module` goes on to import the module
            raise AttributeError(f"the names of {package} need its dependencies: {error}") from error
        return lazy_loader.attach_stub(package, file)

    return lambda name: loader()[2] if name == "__all__" else loader()[0](name), lambda: loader()[1]()
