"""Integer division that rounds up."""

from typing import Any


def ceil_div(value: Any, divisor: Any) -> Any:
    return -(-value // divisor)


def round_up(value: Any, multiple: Any) -> Any:
    return ceil_div(value, multiple) * multiple
