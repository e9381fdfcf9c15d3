"""fastbp denoise"""

from __future__ import annotations

from pathlib import Path

import click
import numpy as np

from fastbp import denoising
from fastbp.cli.output import echo_facts
from fastbp.cli.parameters import INPUT_FILE, OutputFile
from fastbp.formats.files import replacing

PICTURE_SUFFIXES = (
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".pbm",
    ".pgm",
    ".jpg",
    ".jpeg",
    ".webp",
)


@click.command()
@click.argument("noisy", type=INPUT_FILE)
@click.option(
    "-o", "--output", type=OutputFile(*PICTURE_SUFFIXES), required=True, help="The clean picture."
)
@click.option(
    "--noise",
    type=float,
    help="The share of pixels that are wrong. By default it is estimated.",
)
@click.option(
    "--coupling",
    type=click.FloatRange(min=0),
    help="How strongly neighbours agree. Less keeps finer detail. By default about 0.3.",
)
@click.option("--soft", is_flag=True, help="Write each pixel's probability of being white.")
def denoise(
    noisy: Path, output: Path, noise: float | None, coupling: float | None, soft: bool
) -> None:
    """Restore a black-and-white picture from its posterior."""
    from PIL import Image

    grey = _read_grey(noisy)
    mean, flips = denoising.posterior_mean(grey, noise, coupling)
    pixels = np.round((mean + 1) * 127.5) if soft else (mean > 0) * 255
    with replacing(output) as temporary:
        Image.fromarray(pixels.astype(np.uint8)).save(temporary)
    echo_facts({"picture": f"{grey.shape[1]} x {grey.shape[0]}", "noise": f"{flips:.1%}"})


def _read_grey(path: Path) -> np.ndarray:
    """From 0 to 1, upright, with what is transparent as white."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as stored:
            picture = ImageOps.exif_transpose(stored) or stored
            if picture.mode.startswith(("I", "F")):  # converting would clip these at 255
                values = np.asarray(picture, np.float32)
                low, high = min(values.min(), 0), values.max()
                return (values - low) / (high - low or 1)
            paper = Image.new("RGBA", picture.size, "white")
            flat = Image.alpha_composite(paper, picture.convert("RGBA"))
            return np.asarray(flat.convert("L"), np.float32) / 255
    except (OSError, Image.DecompressionBombError) as error:
        raise click.ClickException(f"{path}: {error}") from error
