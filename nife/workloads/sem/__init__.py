"""The spectral-element study."""
