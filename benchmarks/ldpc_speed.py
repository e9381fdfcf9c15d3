"""LDPC decoding beside AFF3CT and `ldpc`.

Our side goes from NumPy arrays to bits and LLRs. The peers are charged for decoding alone,
except in the whole run.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ldpc_peers import AFF3CT_DECODERS, ldpc_seconds, run_aff3ct
from report import compared, table
from timing import best_time

from fastbp import codes
from fastbp.codes.channels import awgn

COLUMNS = "Code", "Work", "fastbp", "Beside", "Ratio"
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
        return best_time(lambda: self.code.decode(llr, threads=threads, **options).bits, 0.7) / len(
            llr
        )

    def aff3ct(self, decoder, frames, early_stop):
        return run_aff3ct(self.programs, decoder, self.path, self.ebn0, frames, early_stop)


def cases(peers):
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, ebn0) in CODES.items():
            case = Case(make(), ebn0, Path(folder, "code.alist"), peers.aff3ct)
            case.code.save(case.path)
            yield name, case


def fixed_iterations(case):
    """Seconds a frame, over 50 iterations."""
    llr = case.llr(case.frames(2_000_000), case.ebn0)
    quantised = np.clip(np.round(4 * llr), -31, 31).astype(np.int8)
    yield "sum-product", case.ours(llr, early_stop=False)
    yield "int8", case.ours(quantised, early_stop=False, offset=2, **INT8)


@table(*COLUMNS, needs=["aff3ct"])
def aff3ct(peers):
    for name, case in cases(peers):
        edges = 50 * case.code.H.nnz
        for decoder, ours in fixed_iterations(case):
            frames = case.frames(2_000_000) * (8 if decoder == "int8" else 1)
            theirs = case.aff3ct(decoder, frames, False).decoding
            yield name, f"{decoder}, an edge", *compared(ours / edges, "AFF3CT", theirs / edges)
        for row in early_stopping(case):
            yield name, *row


def early_stopping(case):
    frames = case.frames(100_000_000)
    curve = codes.simulate(
        case.code, case.ebn0, max_frames=frames, frame_errors=frames, rng=0, **INT8
    )
    runs = {decoder: case.aff3ct(decoder, frames, True) for decoder in AFF3CT_DECODERS}
    # Near our interval a peer counts as accurate; if none is, the most accurate stands in.
    limit = max(1.5 * curve.fer_interval[0, 1], min(run.fer for run in runs.values()))
    accurate = [decoder for decoder, run in runs.items() if run.fer <= limit]
    best = min(accurate, key=lambda decoder: runs[decoder].decoding)
    ours = case.ours(case.llr(case.frames(30_000_000), case.ebn0), **INT8)
    work = f"int8 from floats, early stop, a frame (FER {curve.fer[0]:.1e}; {runs[best].fer:.1e})"
    yield work, *compared(ours, f"AFF3CT {best}", runs[best].decoding)

    frames *= 10
    command = [sys.executable, "-m", "fastbp", "ber", case.path, "--dtype=int8", "--threads=1"]
    command += [f"--ebn0={case.ebn0}", f"--max-frames={frames}", f"--frame-errors={frames}"]
    ours = best_time(lambda: subprocess.run(command, check=True, capture_output=True), 0.1)
    theirs = case.aff3ct(best, frames, True).whole
    yield f"`fastbp ber`, {frames:,} frames", *compared(ours, f"AFF3CT {best}", theirs)


@table(*COLUMNS, needs=["ldpc"])
def package(peers):
    for name, case in cases(peers):
        edges, llr = 50 * case.code.H.nnz, case.llr(8, case.ebn0 + 0.3)
        for decoder, ours in fixed_iterations(case):
            rule = decoder.replace("int8", "min-sum")
            theirs, iterations = ldpc_seconds(case.code, case.llr(2, -1), rule)
            theirs *= 50 / iterations
            yield name, f"{decoder}, an edge", *compared(ours / edges, "`ldpc`", theirs / edges)

            def one_by_one(code=case.code, llr=llr, rule=rule):
                return [code.decode(frame, rule=rule).bits for frame in llr]

            ours, theirs = best_time(one_by_one, 0.5) / 8, ldpc_seconds(case.code, llr, rule)[0]
            yield name, f"{rule}, one frame a call", *compared(ours, "`ldpc`", theirs)


@table(*COLUMNS)
def threads(peers):
    for name, case in cases(peers):
        llr = case.llr(case.frames(20_000_000), case.ebn0)
        one, two = (case.ours(llr, count) for count in (1, 2))
        yield name, "sum-product on two threads, a frame", *compared(two, "one thread", one)
