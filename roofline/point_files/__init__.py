"""Points on disk, with a module for each format."""

from roofline.point_files.csv_file import read_points, save

__all__ = ["read_points", "save"]
