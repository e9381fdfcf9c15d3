"""fastbp denoise"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from fastbp.cli.output import echo_facts
from fastbp.cli.parameters import INPUT_FILE, OutputFile
from fastbp.denoising import black_and_white, grey
from fastbp.denoising.pictures import DEPTHS, Picture


class Number(click.FloatRange):
    """NaN passes the comparisons of a plain range."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        number = super().convert(value, param, ctx)
        if np.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


@click.command()
@click.argument("noisy", type=INPUT_FILE)
@click.option("-o", "--output", type=OutputFile(*DEPTHS), required=True, help="The clean picture.")
@click.option(
    "--levels",
    type=click.IntRange(2, 256),
    help=f"2 for black and white. By default 2 or {grey.LEVELS}, as the picture seems to need.",
)
@click.option(
    "--noise",
    type=Number(0, 1, max_open=True),
    help="The share of pixels that are wrong. By default it is estimated.",
)
@click.option(
    "--sigma",
    type=Number(0, 255),
    help="For grey: the noise's standard deviation, out of 255. By default it is estimated.",
)
@click.option(
    "--coupling",
    type=Number(0, 10_000),
    help="How strongly neighbours agree. Less keeps finer detail. By default it is estimated: "
    f"about 0.3 for black and white, and {grey.COUPLING:g} for grey.",
)
@click.option("--soft", is_flag=True, help="Write each pixel's probability of being white.")
@click.option(
    "--bits",
    type=click.Choice(["8", "16", "32"]),
    help="Of the result; 32 are a float. By default grey keeps its own, if the file holds them.",
)
def denoise(
    noisy: Path,
    output: Path,
    levels: int | None,
    noise: float | None,
    sigma: float | None,
    coupling: float | None,
    soft: bool,
    bits: str | None,
) -> None:
    """Restore a black-and-white or a grey picture from its posterior.

    Without --levels, --sigma means grey, and --noise, --coupling or --soft black and white.
    """
    if levels is None and sigma is not None:
        levels = grey.LEVELS
    depth = DEPTHS[output.suffix.lower()]
    is_bitmap = depth == 1
    if is_bitmap and (soft or levels not in (None, 2)):
        raise click.UsageError("a .pbm file holds only black and white; write grey to a .pgm")
    if levels is None and (is_bitmap or soft or noise is not None or coupling is not None):
        levels = 2
    if (sigma is not None) if levels == 2 else soft:
        raise click.UsageError("--soft is for black and white, and --sigma for grey")
    if bits and int(bits) > depth:
        raise click.UsageError(f"a {output.suffix} file cannot hold {bits} bits of grey")
    picture = Picture.read(noisy)
    seen, frame = picture.grey, f", frame 1 of {picture.frames}" * (picture.frames > 1)
    if levels in (None, 2):
        mean, flips, used = black_and_white.posterior_mean(seen, noise, coupling)
        clean = (mean + 1) / 2 if soft else mean > 0
        facts = {"noise": f"{flips:.1%}", "coupling": f"{used:.2f}"}
        levels = levels or (2 if black_and_white.explains(seen, mean > 0) else grey.LEVELS)
    if levels > 2:
        clean, found, used = grey.restore(seen, levels, noise, sigma and sigma / 255, coupling)
        facts = {"noise": f"{found.specks:.1%}", "sigma": f"{255 * found.sigma:.3g}"}
        facts["coupling"] = f"{used:.1f}"
    result = replace(picture, grey=clean) if levels > 2 else Picture(clean, 8, 1)
    depth = int(bits or min(result.bits, depth))
    result.write(output, depth)
    size = f"{seen.shape[1]} x {seen.shape[0]}{frame}"
    echo_facts({"picture": size, "levels": levels, **facts, "bits": depth})
