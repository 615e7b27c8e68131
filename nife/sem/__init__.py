"""Internal forces of the elastodynamic equation on hexahedral spectral elements."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
