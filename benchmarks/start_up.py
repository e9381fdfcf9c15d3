"""What a new process waits for: imports, first calls, and commands on small inputs."""

import compileall
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import skimage
from report import duration, table
from timing import best_time

import fastbp

PROBE = """
import time, numpy, scipy.sparse
start = time.perf_counter()
import fastbp
{}
print(time.perf_counter() - start)
"""
FIRST_CALLS = [
    "",
    "fastbp.bp(fastbp.Ising.grid((10, 10), 0.2, 0.1)).mean",
    "fastbp.infer(fastbp.load('model.uai')).marginals",
    "fastbp.codes.wifi(648, '1/2').decode(numpy.ones(648)).bits",
]
COMMANDS = [
    "info",
    "infer model.uai",
    "convert model.uai model.fg",
    "ising --shape 128x128 --coupling 0.3",
    "denoise noisy.png -o clean.png",
    "ber wifi:648:1/2 --ebn0 1",
]


@table("In a new process", "Time")
def waits(peers):
    compileall.compile_dir(fastbp.__path__[0], quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments):
            command = [sys.executable, *arguments]
            return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout

        fastbp.save(fastbp.Ising.grid((10, 10), 0.2, 0.1), f"{folder}/model.uai")
        horse = skimage.data.horse()
        noisy = horse ^ (np.random.default_rng(0).random(horse.shape) < 0.1)
        skimage.io.imsave(f"{folder}/noisy.png", skimage.img_as_ubyte(noisy))
        bare = best_time(partial(python, "-c", "import numpy, scipy.sparse"), 1)
        yield "Python with NumPy and `scipy.sparse`", duration(bare)
        for call in FIRST_CALLS:
            seconds = min(float(python("-c", PROBE.format(call))) for _ in range(5))
            yield f"After those, `{call or 'import fastbp'}`", duration(seconds)
        for command in COMMANDS:
            seconds = best_time(partial(python, "-m", "fastbp", *command.split()), 1)
            yield f"`fastbp {command}`, whole", duration(seconds)
