"""Points on disk, with a module for each format."""

from roofline.point_files.csv_file import read_points

__all__ = ["read_points"]
