"""The source of a copy between misaligned arrays, and of its two remedies, for both devices.

"peeled" copies the words before the first aligned store on their own, which moves the misalignment to the loads.
"staged" also loads whole aligned tiles into fast memory, and takes the misalignment there. It reads no word outside
its source.
"""

from roofline.codegen.source import render, with_real

VARIANTS = ("plain", "peeled", "staged")
STAGE = 1024  # words set aside for the tile of each CPU thread
GPU_TILE = 1024  # words of a block of 256 threads


def cpu_copy(variant: str, lanes: int) -> str:
    return render(__file__, "copy.py.in", lanes=lanes, variant=variant, stage=STAGE)


def gpu_copies(dtype: str) -> str:
    """A kernel for each variant, under its name."""
    return with_real(dtype, render(__file__, "copy.cu", tile=GPU_TILE))
