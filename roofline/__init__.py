"""Measure how far a kernel is from this machine's limits."""

import concurrent.futures.thread  # noqa: F401  SciPy imports it under Numba, which fails once Python is exiting

from roofline.lazy import attach

__getattr__, __dir__ = attach(__name__, __file__)
