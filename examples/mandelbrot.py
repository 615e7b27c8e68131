"""Draw the Mandelbrot set on device arrays, and see where the time went.

Run it as `python examples/mandelbrot.py [--device cpu] [--size 2048] [-o set.png] [--roofline roofline.png]`.
"""

from pathlib import Path
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import typer

import roofline
from nife.workloads.arrays import mandelbrot


def main(
    device: Annotated[str, typer.Option(help="cpu, gpu, or auto for the GPU if there is one.")] = "auto",
    size: Annotated[int, typer.Option(min=1, help="Pixels a side.")] = 2048,
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture.")] = Path("mandelbrot.png"),
    plot: Annotated[Path | None, typer.Option("--roofline", help="Also measure the roof, and draw it here.")] = None,
) -> None:
    with roofline.device.open(device) as dev:
        kernel = dev.kernel(mandelbrot.source(dev.kind))
        counts = dev.empty((size, size), "int32")

        def draw(iterations: int) -> np.ndarray:
            kernel(counts, *mandelbrot.arguments(size), flops=mandelbrot.FLOPS * iterations)
            brightness = np.sqrt(counts.astype("float32") / mandelbrot.LIMIT)  # this and the next line are one kernel
            return np.where(counts < mandelbrot.LIMIT, 255 * np.sqrt(brightness), 0).astype("uint8").get()

        draw(0)  # compiles, and shows how many iterations there are
        iterations = int(counts.sum())
        with dev.record() as record:
            for _ in range(5):
                picture = draw(iterations)

    print(f"{dev.name}: {iterations:,} iterations\n{record}")
    plt.imsave(output, picture, cmap="magma", origin="lower", vmin=0, vmax=255)
    if plot:
        roofline.plot(record, roofline.probe(dev.kind, quick=True)).figure.savefig(plot)


if __name__ == "__main__":
    typer.run(main)
