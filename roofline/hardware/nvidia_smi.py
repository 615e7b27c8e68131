"""What NVIDIA's driver says of the GPU, without CUDA or anything else beyond the standard library."""

import os
import re
import subprocess

PATIENCE = 60  # seconds; the tool hangs on a card that has stopped answering


def _output(*arguments: str) -> str:
    """Nothing on a machine without a working GPU."""
    try:
        return subprocess.check_output(["nvidia-smi", *arguments], text=True, stderr=subprocess.PIPE, timeout=PATIENCE)
    except (OSError, subprocess.SubprocessError):
        return ""


def query(field: str) -> str:
    """A field of the card that CUDA_VISIBLE_DEVICES names first, or else of the first card."""
    lines = _output(f"--query-gpu=index,uuid,{field}", "--format=csv,noheader").splitlines()
    cards = [card for line in lines if len(card := line.split(", ", 2)) == 3]
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0].strip()
    chosen = [card for card in cards if wanted == card[0] or (wanted and card[1].startswith(wanted))] or cards
    return chosen[0][2] if chosen else ""


def driver_cuda() -> int:
    """The newest major release of CUDA that the driver runs, or 0. Drivers from 610 on call it the UMD version."""
    found = re.search(r"CUDA (?:UMD )?Version *: *(\d+)", _output())
    return int(found[1]) if found else 0
