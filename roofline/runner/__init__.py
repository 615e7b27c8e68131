"""Running workloads into a journal, and reading and comparing the results."""

from roofline.lazy import attach

__getattr__, __dir__ = attach(__name__, __file__)
