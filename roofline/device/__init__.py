"""Arrays that stay on a CPU or GPU, with fused expressions, own kernels and accounting. `open` gives a device."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
