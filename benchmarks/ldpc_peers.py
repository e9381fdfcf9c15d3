"""AFF3CT's simulator, and the `ldpc` package, on our codes."""

import re
import subprocess
import time
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from timing import best_time

# Its layered decoders with frames across the lanes. The integer ones have two fraction bits.
AFF3CT_DECODERS = {
    "sum-product": "-p 32 --dec-implem SPA",
    "float min-sum": "-p 32 --dec-implem OMS --dec-off 0.5",
    "int16": "-p 16 --dec-implem OMS --dec-off 2 --qnt-bits 6 --qnt-dec 2 --qnt-implem FAST",
    "int8": "-p 8 --dec-implem OMS --dec-off 2 --qnt-bits 6 --qnt-dec 2 --qnt-implem FAST",
}


@dataclass
class Aff3ctRun:
    fer: float
    decoding: float  # seconds a frame
    whole: float  # seconds, for the whole command


def run_aff3ct(programs, decoder, path, ebn0, frames, early_stop):
    """The fastest of the builds that have this decoder. It sends zeros, so need not encode."""
    options = (
        f"-C LDPC --enc-type AZCW --chn-implem FAST --mdm-implem FAST -t 1 -m {ebn0} -M {ebn0} "
        f"-e {frames} --sim-max-fra {frames} --ter-freq 0 --dec-type BP_HORIZONTAL_LAYERED "
        f"--dec-simd INTER -i 50 {AFF3CT_DECODERS[decoder]} {'' if early_stop else '--dec-no-synd'}"
    )
    runs = []
    for program in programs:
        command = [program, "--dec-h-path", str(path), "--sim-stats", *options.split()]
        start = time.perf_counter()
        printed = subprocess.run(command, capture_output=True, text=True).stdout
        whole = time.perf_counter() - start
        lines = re.sub(r"\x1b\[[0-9;]*m", "", printed).splitlines()
        rows = [[cell.strip() for cell in re.split(r"\|+", line)] for line in lines]
        results = [row for row in rows if len(row) > 6 and not row[0].startswith("#")]
        if results:
            done, fer = float(results[-1][2]), float(results[-1][6])
            calls, _, _, *_, microseconds, _, _ = next(
                row[3:] for row in rows if "decode_siho" in row
            )
            runs.append(
                Aff3ctRun(
                    fer, float(calls) * float(microseconds) / 1e6 / done, whole * frames / done
                )
            )
    if not runs:
        raise RuntimeError(f"no AFF3CT build has the {decoder} decoder; build with -faligned-new")
    return min(runs, key=lambda run: run.decoding)


def ldpc_seconds(code, llr, rule):
    """Per frame, and its mean number of iterations, of at most 50. It always stops early."""
    from ldpc import BpDecoder

    decoder = BpDecoder(
        sparse.csr_matrix(code.H),
        error_rate=0.1,
        max_iter=50,
        bp_method={"sum-product": "product_sum", "min-sum": "minimum_sum"}[rule],
        ms_scaling_factor=0.8125,
        input_vector_type="received_vector",
    )
    seconds = iterations = 0
    for frame in llr:
        decoder.update_channel_probs(1 / (1 + np.exp(np.abs(frame.astype(float)))))
        hard = (frame < 0).astype(np.uint8)
        seconds += best_time(lambda hard=hard: decoder.decode(hard), repeats=2)
        iterations += decoder.iter
    return seconds / len(llr), iterations / len(llr)
