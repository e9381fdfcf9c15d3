"""Times Ising inference beside its peers, and prints the ratios as a Markdown table.

Our side always starts from arrays and ends with the means. Both sides get one core, unless a
row says otherwise. Rows that need a peer are skipped without --peers.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import ising_workloads as workloads
import numpy as np
from timing import best_time

import fastbp

FIXED = {"max_iter": 100, "tol": 0}


@contextmanager
def one_core():
    """Confine this process and its children, since JAX has no setting for its threads."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def our_time(work, method=fastbp.bp, threads=1, **options):
    return best_time(lambda: method(work.build(), threads=threads, **options).mean)


def peer_time(python, peer, work, iterations, count_building=False):
    """The peer's seconds, and how far its means are from our converged ones."""
    model = work.build()
    arrays = {"h": work.h, "iterations": iterations, "count_building": count_building}
    if peer == "fbgbp":
        arrays |= {"offsets": work.lattice["offsets"], "uniform_J": work.uniform_J}
    else:
        arrays |= {"edges": model.edges, "J": model.J}
    with tempfile.TemporaryDirectory() as folder, one_core():
        given, result = Path(folder, "work.npz"), Path(folder, "result.npz")
        np.savez(given, **arrays)
        script = Path(__file__).with_name("ising_peers.py")
        subprocess.run([python, script, peer, given, result], check=True)
        with np.load(result) as saved:
            seconds, mean = float(saved["seconds"]), saved["mean"].ravel()
    return seconds, np.abs(mean - fastbp.bp(model).mean.ravel()).max()


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def compared(ours, name, theirs):
    return duration(ours), f"{name} {duration(theirs)}", f"{theirs / ours:.3g}x"


def fixed_iterations(make, peer, python):
    work = make()
    theirs, gap = peer_time(python, peer, work, 100)
    if work.lattice.get("mask") is None:  # fbgbp has no mask
        assert gap < 0.01, f"{peer} solved another problem: its means are off by {gap}"
    return compared(our_time(work, **FIXED), peer, theirs)


def to_convergence(make, peer, python):
    """The peer gets the fewest iterations that match our accuracy, and skips finding them."""
    work = make()
    model = work.build()
    truth = fastbp.bp(model, tol=1e-12).mean
    errors = []

    def record(beliefs):
        errors.append(np.abs(beliefs.mean - truth).max())
        if errors[-1] <= accuracy:
            raise StopIteration

    # No peer is asked for more than its float32 messages can give.
    accuracy = max(np.abs(fastbp.bp(model).mean - truth).max(), 1e-5)
    fastbp.bp(model, schedule="parallel", damping=0, tol=1e-12, callback=record)
    theirs, gap = peer_time(python, peer, work, len(errors), count_building=True)
    assert gap < 10 * accuracy, f"{peer}'s means are off by {gap}"
    return compared(our_time(work), peer, theirs)


def batch_of_small_lattices(python):
    large, small = workloads.lattice((1024, 1024)), workloads.lattice((10, 10))
    fields = np.random.default_rng(0).normal(0, 0.5, (10_000, 10, 10))
    ours = best_time(
        lambda: fastbp.bp(fastbp.Ising.grid((10, 10), small.J, fields), threads=1, **FIXED).mean
    )
    messages = len(fields) * 2 * 10 * 9 / (2 * 1024 * 1023)
    return compared(ours, "as many messages on 1024²", our_time(large, **FIXED) * messages)


def numpy_mean_field(work, iterations):
    """Parallel updates, in float32 and in place: as fast as we could make NumPy."""
    down, right, h = (array.astype(np.float32) for array in (*work.J, work.h))
    mean, field, pull = np.zeros_like(h), np.empty_like(h), np.empty_like(h)
    for _ in range(iterations):
        field[:] = h
        field[:-1] += np.multiply(down, mean[1:], out=pull[1:])
        field[1:] += np.multiply(down, mean[:-1], out=pull[1:])
        field[:, :-1] += np.multiply(right, mean[:, 1:], out=pull[:, 1:])
        field[:, 1:] += np.multiply(right, mean[:, :-1], out=pull[:, 1:])
        np.tanh(field, out=field)
        np.abs(np.subtract(field, mean, out=pull), out=pull).max()
        mean, field = field, mean
    return mean


def plain_numpy_mean_field(work, iterations):
    """As it is usually written."""
    (down, right), mean = work.J, np.zeros_like(work.h)
    for _ in range(iterations):
        field = work.h.copy()
        field[:-1] += down * mean[1:]
        field[1:] += down * mean[:-1]
        field[:, :-1] += right * mean[:, 1:]
        field[:, 1:] += right * mean[:, :-1]
        mean, old = np.tanh(field), mean
        np.abs(mean - old).max()
    return mean


def mean_field(name, theirs, python):
    work = workloads.lattice((1024, 1024))
    assert np.abs(theirs(work, 100) - fastbp.mean_field(work.build(), **FIXED).mean).max() < 1e-4
    ours = our_time(work, fastbp.mean_field, **FIXED)
    return compared(ours, name, best_time(lambda: theirs(work, 100)))


def two_threads(python):
    work = workloads.lattice((2048, 2048))
    return compared(our_time(work, threads=2, **FIXED), "one thread", our_time(work, **FIXED))


def bandwidth(python):
    """An unfused sweep reads a site's field, 2 couplings and 4 messages, and writes the 4."""
    work, source = workloads.lattice((4096, 4096)), np.ones(2**27, np.float32)
    stream = 2 * source.nbytes / best_time(lambda: np.negative(source, out=source))
    moved = 100 * work.h.size * 44
    name = f"streaming them at {stream / 1e9:.0f} GB/s"
    return compared(our_time(work, **FIXED), name, moved / stream)


MEMORY_PROBE = """
import sys, time, fastbp, ising_workloads
def status(name):
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if name in line)
work = ising_workloads.lattice((int(sys.argv[1]),) * 2)
open("/proc/self/clear_refs", "w").write("5")  # forget the peak so far
before, start = status("VmRSS"), time.perf_counter()
beliefs = fastbp.bp(work.build())
beliefs.mean
seconds = time.perf_counter() - start
assert beliefs.converged and beliefs.log_z
print(seconds, (status("VmHWM") - before) / work.h.size)
"""


def memory(side, python):
    command = [sys.executable, "-c", MEMORY_PROBE, str(side)]
    seconds, per_site = map(
        float, subprocess.check_output(command, cwd=Path(__file__).parent).split()
    )
    return duration(seconds), "", f"{per_site:.0f} bytes a site"


def fixed(peer, make, *arguments):
    return peer, partial(fixed_iterations, partial(make, *arguments), peer)


def converged(peer, make, *arguments):
    return peer, partial(to_convergence, partial(make, *arguments), peer)


# The work, its goal, the peer that it needs, and how it is measured.
ROWS = [
    ("100 iterations, 128²", "15x", *fixed("fbgbp", workloads.lattice, (128, 128))),
    ("100 iterations, 1024²", "15x", *fixed("fbgbp", workloads.lattice, (1024, 1024))),
    ("100 iterations, 4096²", "15x", *fixed("fbgbp", workloads.lattice, (4096, 4096))),
    (
        "100 iterations, masked 1024², eight neighbours",
        "10x",
        *fixed("fbgbp", workloads.lattice, (1024, 1024), workloads.KING, True),
    ),
    ("100 iterations, 100³", "10x", *fixed("fbgbp", workloads.lattice, (100, 100, 100))),
    ("Denoising 1024² to convergence", "30x", *converged("fbgbp", workloads.denoising, 1024)),
    (
        "Denoising 1024² to convergence, with building",
        "100x",
        *converged("PGMax", workloads.denoising, 1024),
    ),
    ("100 iterations, 3-regular, n = 10⁵", "15x", *fixed("PGMax", workloads.regular, 10**5)),
    ("100 iterations, bipartite 784 × 500", "15x", *fixed("PGMax", workloads.bipartite, 784, 500)),
    ("100 iterations, 3-regular, n = 10⁶", "8x", *fixed("PGMax", workloads.regular, 10**6)),
    ("100 iterations, power law, n = 10⁶", "8x", *fixed("PGMax", workloads.power_law, 10**6)),
    ("A whole call on 10², 100 iterations", "0.5x", *fixed("fbgbp", workloads.lattice, (10, 10))),
    (
        "A whole call on 10², to convergence",
        "0.5x",
        *converged("fbgbp", workloads.lattice, (10, 10), None, False, 0),
    ),
    ("100 iterations, a batch of 10,000 10²", "0.5x", None, batch_of_small_lattices),
    (
        "Mean field, 100 iterations, 1024²",
        "10x",
        None,
        partial(mean_field, "NumPy", plain_numpy_mean_field),
    ),
    (
        "Mean field, the same",
        "",
        None,
        partial(mean_field, "NumPy in float32, in place", numpy_mean_field),
    ),
    ("Two threads, 100 iterations, 2048²", "1.6x", None, two_threads),
    ("Bandwidth: 100 iterations' bytes, 4096²", "", None, bandwidth),
    ("Peak memory, 2048², default options", "64", None, partial(memory, 2048)),
    ("Peak memory, 8192², default options", "64", None, partial(memory, 8192)),
]


@click.command(help=__doc__)
@click.option("--peers", type=click.Path(exists=True), help="A Python with peer-requirements.txt.")
@click.option("--only", multiple=True, help="Run the rows whose names contain this.")
def main(peers, only):
    print("| Work | fastbp | Beside | Result | Goal |\n| --- | --- | --- | --- | --- |")
    for name, goal, peer, measure in ROWS:
        if only and not any(part in name for part in only):
            continue
        cells = ("", f"skipped: {peer} needs --peers", "") if peer and not peers else measure(peers)
        print("|", " | ".join([name, *cells, goal]), "|", flush=True)


if __name__ == "__main__":
    main()
