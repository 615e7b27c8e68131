"""Telling the format of a roof file from its content."""

import json
import os
import re

from roofline.model import Roof
from roofline.roof_files import babelstream, ert, own, stream
from roofline.tables import read_text


def read_roof(path: str | os.PathLike[str]) -> Roof:
    """The roof in a file of `roofline probe`, in ERT's roofline.json, or in the output of STREAM or BabelStream."""
    text = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", read_text(path)).replace("\xa0", " ")  # from a terminal or a web page
    if not text.lstrip().startswith("{"):
        for tool in stream, babelstream:
            if tool.recognises(text):
                return tool.parse(text, str(path))
        raise ValueError(f"{path} is not a roof from `roofline probe`, ERT, STREAM or BabelStream")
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
