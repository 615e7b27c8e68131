"""Measure this machine's roofs and draw kernels against them."""
