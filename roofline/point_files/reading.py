"""Telling the formats of points apart."""

import os

from roofline.model import Point
from roofline.point_files import csv_file, nsight
from roofline.tables import read_text


def read_points(path: str | os.PathLike[str]) -> list[Point]:
    """The points in a table of name, flops, bytes and seconds, or in the CSV of Nsight Compute."""
    text = read_text(path)
    return nsight.parse(text, str(path)) if nsight.recognises(text) else csv_file.read_points(path)
