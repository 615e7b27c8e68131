"""Figures in words, and tables for a terminal or a notebook."""

import math


def quantity(value: float, unit: str) -> str:
    """Three figures and a decimal prefix, such as "51.9 TFLOP/s"."""
    value = float(f"{value:.3g}")
    power = min(int(math.log10(max(value, 1)) // 3), 5)
    return f"{value / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}"
