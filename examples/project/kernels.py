"""The code of the project."""

import numpy as np


def smooth(field: np.ndarray, out: np.ndarray) -> None:
    np.add(field[:-2], field[2:], out=out)
    out *= 0.5
