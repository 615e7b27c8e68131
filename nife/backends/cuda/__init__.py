"""The CuPy back end."""
