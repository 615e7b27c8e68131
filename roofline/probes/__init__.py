"""Kernels that find a device's limits: streams, peaks and the cost of misalignment."""

from roofline.probes.survey import probe

__all__ = ["probe"]
