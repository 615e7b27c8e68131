"""Roofs on disk, with a module for each format: our own JSON, ERT's, STREAM's and BabelStream's."""

from roofline.roof_files.own import from_dict, save_roof, to_dict
from roofline.roof_files.reading import read_roof

__all__ = ["from_dict", "read_roof", "save_roof", "to_dict"]
