"""Turbo decoding, beside AFF3CT and Sionna (see turbo_peers.py).

Our side goes from NumPy arrays to messages and all posterior LLRs. The peers give messages alone.
"""

import numpy as np
from report import duration, ratio, table
from timing import best_time
from turbo_peers import commands, peer_decode

from fastbp import codes
from fastbp.codes.channels import awgn

DECODERS = {
    "exact": {},
    "max-log, float32": {"rule": "max-log"},
    "max-log, int16": {"rule": "max-log", "dtype": "int16"},
}


def transmit(code, frames, ebn0):
    rng = np.random.default_rng(0)
    message = rng.integers(2, size=(frames, code.k), dtype=np.uint8)
    return message, awgn(code.encode(message), ebn0, rng, code.rate)


def ours(code, llr, **options):
    """Seconds a frame, and the messages."""

    def decode():
        return code.decode(llr, threads=1, **options).message

    return best_time(decode, 0.4) / len(llr), decode()


def beside(peers, peer, frames, iterations, scale, decoders):
    code = codes.lte_turbo(6144)
    message, llr = transmit(code, frames, 0.6)
    runs = {peer: peer_decode(commands(peers)[peer], llr, iterations, scale)}
    for name, options in decoders.items():
        runs[name] = ours(code, llr, **{"max_iter": iterations, "early_stop": False} | options)
    for name, (seconds, decoded) in runs.items():
        errors = (decoded != message).any(axis=1).sum()
        yield name, duration(seconds), errors, ratio(runs[peer][0] / seconds)


@table("Six iterations", "A frame", "Errors in 2,048 frames", "Ratio", needs=["aff3ct_turbo"])
def aff3ct(peers):
    whole = DECODERS["max-log, int16"]
    # AFF3CT scales less near the end, and loses fewer frames. One more iteration overtakes it.
    more = {
        "int16, early stop": whole | {"early_stop": True},
        "int16, seven": whole | {"max_iter": 7},
    }
    yield from beside(peers, "AFF3CT", 2048, 6, 0.75, DECODERS | more)


@table("One iteration", "A frame", "Errors in 512 frames", "Ratio", needs=["sionna"])
def sionna(peers):
    yield from beside(peers, "Sionna", 512, 1, 0, {"exact": {}})


@table("ns per message bit and iteration", *DECODERS)
def other_codes(peers):
    """Nanoseconds per message bit and iteration, over six."""
    order = np.random.default_rng(0).permutation
    cases = {
        "LTE, k = 40": (codes.lte_turbo(40), 16384),
        "LTE, k = 6144, one frame a call": (codes.lte_turbo(6144), 1),
        "LTE, k = 6144, rate 1/2": (codes.lte_turbo(6144, pattern=[[1, 1], [1, 0], [0, 1]]), 128),
        "LTE's polynomials, k = 65,536": (codes.TurboCode(0o13, 0o15, order(65536)), 32),
        "4 states, k = 1000": (codes.TurboCode(0o7, 0o5, order(1000)), 512),
        "16 states, k = 1784": (codes.TurboCode(0o23, 0o33, order(1784)), 256),
        "16 states, k = 1784, rate 1/5": (codes.TurboCode(0o23, [0o33, 0o25], order(1784)), 128),
    }
    for name, (code, frames) in cases.items():
        llr = transmit(code, frames, 1)[1]
        times = (ours(code, llr, max_iter=6, early_stop=False, **o)[0] for o in DECODERS.values())
        yield name, *(f"{seconds / 6e-9 / code.k:.1f}" for seconds in times)
