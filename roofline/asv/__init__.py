"""Workloads under airspeed velocity, for any project: `benchmarks` for its suite, and this package as asv's plugin."""

from roofline.asv.classes import benchmarks

__all__ = ["benchmarks"]


def setup() -> None:
    """asv calls this when it loads the plugin."""
    from roofline.asv import plugin

    plugin.install()
