"""Measure how far a kernel is from this machine's limits."""

from roofline.lazy import attach

__getattr__, __dir__ = attach(__name__, __file__)
