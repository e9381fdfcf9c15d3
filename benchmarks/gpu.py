"""A GPU's speed, through the public functions, beside its copy bandwidth and torch.compile.

    python benchmarks/gpu.py [SIDE [SWEEPS [FRAMES]]]

The goals are for an H100. A sweep's time is the difference of a long and a short run, so it leaves
out the set-up, which is printed too.
"""

import sys
from functools import partial

import numpy as np
from timing import best_time

import fastbp
from fastbp.codes import channels
from fastbp.gpu import Gpu

COUPLING = 0.25
SLOPE = float(np.tanh(COUPLING))
# In float32, per site: the field, and four messages in and four out. In place, a colour's turn
# must also read the four that it replaces, which are not those that it takes in.
BYTES = {"parallel": 36, "sequential": 52}


def seconds(function, repeats=3):
    """The best time, after a run that compiles. `function` must wait for the GPU."""
    function()
    return best_time(function, np.inf, repeats)


def per_step(run, steps):
    """The time of one step of run(count), and of the rest."""
    short, long = seconds(partial(run, 2)), seconds(partial(run, 2 + steps))
    return (long - short) / steps, short


def copy_bandwidth(cupy, size):
    source, target = cupy.zeros(size, np.float32), cupy.zeros(size, np.float32)

    def copy(count):
        for _ in range(count):
            target[...] = source
        target[:1].get()

    return 2 * source.nbytes / per_step(copy, 100)[0]


def array_sweep(library, field, *sent):
    """The parallel update on a periodic lattice, with its residual, in whole-array operations."""
    directions = ((1, 0), (-1, 0), (1, 1), (-1, 1))
    received = [library.roll(sent[k ^ 1], -step, axis) for k, (step, axis) in enumerate(directions)]
    up = library.exp(field)
    down = 1 / up
    for t in received:
        up, down = up * (1 + t), down * (1 - t)
    fresh, change = [], 0 * field
    for t, old in zip(received, sent, strict=True):
        a, b = up * (1 - t), down * (1 + t)
        fresh.append(SLOPE * (a - b) / (a + b))
        change = library.maximum(change, abs(fresh[-1] - old))
    return fresh, change.max() / 2


def torch_sweep(field, sweeps, third_residual):
    try:
        import torch
    except ImportError:
        return None
    sweep, field = torch.compile(partial(array_sweep, torch)), torch.from_dlpack(field)

    def run(count):
        sent = [torch.zeros_like(field) for _ in range(4)]
        for _ in range(count):
            sent, residual = sweep(field, *sent)
        return residual.item()

    assert abs(run(3) - third_residual) < 1e-5, "PyTorch's update is not the same"
    return per_step(run, sweeps)[0]


def lattice(cupy, side, sweeps):
    field = cupy.asarray(np.random.default_rng(0).standard_normal((side, side), np.float32))
    model = fastbp.Ising.grid((side, side), COUPLING, field, periodic=True)
    bandwidth = copy_bandwidth(cupy, 4 * side**2)
    print(f"copy: {bandwidth / 1e9:.0f} GB/s, read and written")

    def run(schedule, count):
        return fastbp.bp(model, device="cuda", schedule=schedule, damping=0, tol=0, max_iter=count)

    times = {}
    for schedule, size in BYTES.items():
        times[schedule], rest = per_step(partial(run, schedule), sweeps)
        print(
            f"{side}² {schedule}: {1e3 * times[schedule]:.3f} ms a sweep and {rest:.2f} s besides; "
            f"at {size} bytes a site, {size * side**2 / times[schedule] / bandwidth:.0%} "
            "of the copy (goal 80%)"
        )
    peer = torch_sweep(field, sweeps, run("parallel", 3).residual)
    if peer is None:
        print("torch.compile: not measured, as PyTorch is not installed")
    else:
        print(f"torch.compile: {peer / times['parallel']:.1f} times as long a sweep (goal 3)")


def decoding(cupy, frames):
    code, rng = fastbp.codes.nr(8448, 25344), np.random.default_rng(0)
    words = code.encode(rng.integers(2, size=(frames, code.k), dtype=np.uint8))
    llr = cupy.asarray(channels.awgn(words, 1.5, rng, code.rate))
    for dtype in ("int8", "float32"):
        options = {"rule": "min-sum", "dtype": dtype, "max_iter": 10, "device": "cuda"}
        decode = partial(code.decode, llr, early_stop=False, **options)
        rate = frames * code.n / seconds(decode) / 1e9
        right = (decode().bits.get() == words).all(axis=1).mean()
        print(f"5G min-sum, {dtype}: {rate:.2f} Gb/s coded (goal 10), {right:.1%} of frames right")
        limits = {"max_frames": 10 * frames, "frame_errors": 10**9, "progress": False}
        whole = seconds(partial(fastbp.codes.simulate, code, 1.5, **limits, **options), 1)
        print(f"  simulate at 1.5 dB: {10 * frames * code.n / whole / 1e9:.2f} Gb/s coded")


def main(side=8192, sweeps=1000, frames=4224):
    cupy = Gpu().cupy
    lattice(cupy, side, sweeps)
    decoding(cupy, frames)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
