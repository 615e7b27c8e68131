"""Finding a device by its kind."""

from roofline.hardware.cpu import cpu
from roofline.hardware.device import Device
from roofline.hardware.gpu import gpu, missing


def find(kind: str) -> Device:
    if kind not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', not {kind!r}")
    return cpu() if kind == "cpu" else gpu()


def present() -> tuple[str, ...]:
    """The kinds of device that can be used here."""
    return ("cpu",) if missing() else ("cpu", "gpu")
