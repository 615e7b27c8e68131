"""Nife's workloads, for asv."""

import os

import roofline.asv
from nife.workloads import discover

if "NIFE_DEVICES" in os.environ:
    os.environ["ROOFLINE_DEVICES"] = os.environ["NIFE_DEVICES"]

globals().update(roofline.asv.benchmarks(discover()))
