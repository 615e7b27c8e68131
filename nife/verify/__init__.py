"""Showing that the answers are right: error metrics at checkpoints, and physics checks."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
