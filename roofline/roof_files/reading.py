"""Telling the format of a roof file from its content."""

import json
import os

from roofline.model import Roof
from roofline.roof_files import babelstream, ert, own
from roofline.tables import read_text


def read_roof(path: str | os.PathLike[str]) -> Roof:
    """The roof in a file of `roofline probe`, in ERT's roofline.json, or in BabelStream's text or CSV output."""
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")) or babelstream.HEADER.search(text):
        return babelstream.parse(text, str(path))
    try:
        stored = json.loads(text)
        if "empirical" in stored:
            return ert.parse(stored["empirical"])
        if "format" in stored and stored["format"] == own.FORMAT:
            return own.from_dict(stored)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is truncated or not valid JSON: {error}") from error
    except KeyError as error:
        raise ValueError(f"{path} is not a whole roof: it lacks {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as a roof: {error}") from error
    raise ValueError(f"{path} is JSON, but not a roof from `roofline probe` or from ERT")
