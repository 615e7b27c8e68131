"""Points on disk, with a module for each format."""

from roofline.point_files.csv_file import save
from roofline.point_files.reading import read_points

__all__ = ["read_points", "save"]
