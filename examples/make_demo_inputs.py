"""Writes a noisy picture and a 4096² field into the given folder, for scripts/demo."""

import sys
from pathlib import Path

import numpy as np
import skimage
from PIL import Image

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
rng = np.random.default_rng(0)

horse = skimage.data.horse()
Image.fromarray(horse ^ (rng.random(horse.shape) < 0.15)).save(folder / "noisy.png")
np.save(folder / "h.npy", rng.standard_normal((4096, 4096), np.float32) / 2)
