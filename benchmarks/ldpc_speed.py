"""Times LDPC decoding beside AFF3CT and `ldpc`, and prints the ratios as a Markdown table.

Our side goes from NumPy arrays to bits and LLRs. The peers are charged for decoding alone,
except in the whole run. Everything has one thread, unless a row says otherwise.
"""

import importlib.util
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from ldpc_peers import AFF3CT_DECODERS, ldpc_seconds, run_aff3ct
from timing import best_time

from fastbp import codes
from fastbp.codes.channels import awgn

INT8 = {"rule": "min-sum", "dtype": "int8"}
# Each code, and the Eb/N0 at which min-sum loses about one frame in a thousand.
CODES = {
    "Wi-Fi 648": (lambda: codes.wifi(648, "1/2"), 2.25),
    "(3,6) 8000": (lambda: codes.regular(8000, 3, 6, rng=0), 1.6),
    "DVB-S2 64800": (lambda: codes.dvbs2(64800, "1/2"), 1.0),
}


@dataclass
class Case:
    code: codes.LdpcCode
    ebn0: float
    path: Path
    programs: tuple

    def frames(self, bits):
        return max(bits // self.code.n // 128, 1) * 128

    def llr(self, frames, ebn0):
        rng = np.random.default_rng(0)
        sent = self.code.encode(rng.integers(2, size=(frames, self.code.k), dtype=np.uint8))
        return awgn(sent, ebn0, rng, self.code.rate)

    def ours(self, llr, threads=1, **options):
        return best_time(lambda: self.code.decode(llr, threads=threads, **options).bits, 1.5) / len(
            llr
        )

    def aff3ct(self, decoder, frames, early_stop):
        return run_aff3ct(self.programs, decoder, self.path, self.ebn0, frames, early_stop)


def fixed_iterations(case, has_ldpc):
    frames, work = case.frames(2_000_000), 50 * case.code.H.nnz * 1e-9
    llr = case.llr(frames, case.ebn0)
    quantised = np.clip(np.round(4 * llr), -31, 31).astype(np.int8)
    for name, goals, seconds in (
        ("sum-product", ("4x", "100x"), case.ours(llr, early_stop=False)),
        ("int8", ("1x", "150x"), case.ours(quantised, early_stop=False, offset=2, **INT8)),
    ):
        row = f"{name}, 50 iterations", f"{seconds / work:.3g} ns an edge"
        if case.programs:
            theirs = case.aff3ct(name, frames * (8 if name == "int8" else 1), False).decoding
            yield *row, f"AFF3CT {theirs / work:.3g}", theirs / seconds, goals[0]
        if has_ldpc:
            rule = name.replace("int8", "min-sum")
            theirs, iterations = ldpc_seconds(case.code, case.llr(2, -1), rule)
            theirs *= 50 / iterations
            yield *row, f"ldpc {theirs / work:.3g}", theirs / seconds, goals[1]
        if not (case.programs or has_ldpc):
            yield *row, "no peer", np.nan, ""


def early_stopping(case, has_ldpc):
    if not case.programs:
        return
    frames = case.frames(100_000_000)
    curve = codes.simulate(
        case.code, case.ebn0, max_frames=frames, frame_errors=frames, rng=0, **INT8
    )
    runs = {decoder: case.aff3ct(decoder, frames, True) for decoder in AFF3CT_DECODERS}
    # Near our interval a peer counts as accurate; if none is, the most accurate stands in.
    limit = max(1.5 * curve.fer_interval[0, 1], min(run.fer for run in runs.values()))
    name, best = min(
        ((n, run) for n, run in runs.items() if run.fer <= limit), key=lambda x: x[1].decoding
    )
    ours = case.ours(case.llr(case.frames(30_000_000), case.ebn0), **INT8)
    beside = f"AFF3CT {name} {best.decoding * 1e6:.3g} at FER {best.fer:.1e}"
    yield (
        "int8 from floats, early stop",
        f"{ours * 1e6:.3g} µs a frame at FER {curve.fer[0]:.1e}",
        beside,
        best.decoding / ours,
        "2x",
    )

    frames *= 20
    command = [sys.executable, "-m", "fastbp", "ber", case.path, "--dtype=int8", "--threads=1"]
    command += [f"--ebn0={case.ebn0}", f"--max-frames={frames}", f"--frame-errors={frames}"]
    ours = best_time(lambda: subprocess.run(command, check=True, capture_output=True), 0.1)
    theirs = case.aff3ct(name, frames, True).whole
    yield (
        f"`fastbp ber`, {frames:,} frames",
        f"{ours:.3g} s",
        f"AFF3CT {name} {theirs:.3g}",
        theirs / ours,
        "2x",
    )


def single_frames(case, has_ldpc):
    llr = case.llr(8, case.ebn0 + 0.3)
    for rule in ("sum-product", "min-sum") if has_ldpc else ():
        ours = (
            best_time(lambda rule=rule: [case.code.decode(x, rule=rule).bits for x in llr], 1) / 8
        )
        theirs, _ = ldpc_seconds(case.code, llr, rule)
        yield (
            f"one frame a call, {rule}",
            f"{ours * 1e6:.0f} µs",
            f"ldpc {theirs * 1e6:.0f}",
            theirs / ours,
            "4x",
        )


def two_threads(case, has_ldpc):
    llr = case.llr(case.frames(20_000_000), case.ebn0)
    one, two = (case.ours(llr, threads) for threads in (1, 2))
    yield (
        "two threads, sum-product",
        f"{two * 1e6:.3g} µs a frame",
        f"one thread {one * 1e6:.3g}",
        one / two,
        "1.8x",
    )


@click.command(help=__doc__)
@click.option(
    "--aff3ct",
    type=click.Path(exists=True),
    multiple=True,
    help="Its program. With several builds, each row takes the fastest.",
)
@click.option(
    "--only", multiple=True, help="Run the groups whose code and name contain this: '648 early'."
)
def main(aff3ct, only):
    has_ldpc = importlib.util.find_spec("ldpc") is not None
    if not has_ldpc:
        click.echo("Skipping the rows that need `pip install ldpc`.", err=True)
    if not aff3ct:
        click.echo("Skipping the rows that need --aff3ct.", err=True)
    print("| Code | Work | fastbp | Beside | Ratio | Goal |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, ebn0) in CODES.items():
            case = Case(make(), ebn0, Path(folder, "code.alist"), aff3ct)
            case.code.save(case.path)
            for group in (fixed_iterations, early_stopping, single_frames, two_threads):
                if not only or any(part in f"{name} {group.__name__}" for part in only):
                    for *cells, ratio, goal in group(case, has_ldpc):
                        print(
                            "|", " | ".join([name, *cells, f"{ratio:.3g}x", goal]), "|", flush=True
                        )


if __name__ == "__main__":
    main()
