"""A simulation: its set-up, its schedule of kernels, stepping and monitoring."""
