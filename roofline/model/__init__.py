"""The roofline model: a machine's limits, a kernel's measurement, and the verdict of one on the other.

All quantities are in bytes, flops and seconds. An FMA is two flops, and bytes leave out write-allocate traffic.
"""

from roofline.model.causes import Cause
from roofline.model.limits import ALL_PRECISIONS, MEMORY, PRECISIONS, TENSOR_PRECISIONS, Ceiling
from roofline.model.point import NOISY, Point
from roofline.model.printing import quantity
from roofline.model.roof import Roof
from roofline.model.verdict import Verdict

__all__ = [
    "ALL_PRECISIONS",
    "MEMORY",
    "NOISY",
    "PRECISIONS",
    "TENSOR_PRECISIONS",
    "Cause",
    "Ceiling",
    "Point",
    "Roof",
    "Verdict",
    "quantity",
]
