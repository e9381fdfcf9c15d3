"""Picture files, as grey from 0 to 1."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastbp import checks
from fastbp.errors import FormatError
from fastbp.formats.files import replacing

# The most bits of grey that each kind of file holds. 32 are a float.
DEPTHS = {".png": 16, ".tif": 32, ".tiff": 32, ".pgm": 16, ".pbm": 1}
DEPTHS |= dict.fromkeys([".bmp", ".gif", ".jpg", ".jpeg", ".webp"], 8)
BYTES_PER_PIXEL = 100  # while a picture is restored


@dataclass(frozen=True, eq=False)
class Picture:
    grey: np.ndarray
    bits: int
    frames: int  # in its file, of which this is the first
    black: float = 0.0  # as the file gave them
    white: float = 1.0

    @classmethod
    def read(cls, path: Path) -> Picture:
        """Upright, with what is transparent as white."""
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as stored:
                size = f"a picture of {stored.width:,} x {stored.height:,}"
                checks.require_memory(BYTES_PER_PIXEL * stored.width * stored.height, size)
                frames = getattr(stored, "n_frames", 1)
                picture = ImageOps.exif_transpose(stored) or stored
                if not picture.mode.startswith(("I", "F")):  # converting would clip those at 255
                    paper = Image.new("RGBA", picture.size, "white")
                    flat = Image.alpha_composite(paper, picture.convert("RGBA")).convert("L")
                    return cls(np.asarray(flat, np.float32) / 255, 8, frames, white=255)
                values = np.asarray(picture, np.float32)
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            raise FormatError(f"{path}: {error}") from error
        if not np.isfinite(values).all():
            raise FormatError(f"{path} has pixels that are NaN or infinite")
        if picture.mode != "F" and (picture.mode != "I" or stored.format in ("PNG", "PPM")):
            return cls(values / 65535, 16, frames, white=65535)
        black, white = _range(values)
        grey = np.clip((values.astype(float) - black) / (white - black), 0, 1)
        return cls(grey.astype(np.float32), 32, frames, black, white)

    def write(self, path: Path, bits: int) -> None:
        from PIL import Image

        if bits == 32:
            pixels = (self.black + self.grey * float(self.white - self.black)).astype(np.float32)
        else:
            kind = {1: bool, 8: np.uint8, 16: np.uint16}[bits]
            pixels = np.rint(self.grey * (2.0**bits - 1)).astype(kind)
        with replacing(path) as temporary:
            Image.fromarray(pixels).save(temporary)


def _range(values: np.ndarray) -> tuple[float, float]:
    """Floats and 32-bit integers have no white of their own, and noise may overshoot theirs."""
    (low, high), least, most = np.percentile(values, [1, 99]), values.min(), values.max()
    for white in (1, 255, 65535):
        if high <= 1.5 * white and most <= 4 * white and low >= -most / 2:
            return 0, white
    return (
        (float(least), float(most)) if least < most else (min(float(most), 0), max(float(most), 0))
    )
