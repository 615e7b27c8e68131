"""Where compiled kernels and tuning results are kept between runs."""

from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    folder = platformdirs.user_cache_path("roofline") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
