"""Syndrome decoding beside `ldpc` and relay-bp.

All sides have one thread, the same shots and the same settings: flooding min-sum scaled by 0.625,
for at most 50 iterations. Ours is charged for making the code, and the peers for decoding alone.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from report import compared, table
from scipy import sparse
from timing import best_time, timed

from fastbp.codes import ErrorModel, LdpcCode

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from bicycle_code import bicycle_checks, is_logical_error, parities
from surface_code import memory_circuit

SCALE, MAX_ITER = 0.625, 50
SAME = {"rule": "min-sum", "schedule": "flooding", "scale": SCALE, "max_iter": MAX_ITER}


@dataclass
class Shots:
    H: sparse.csr_matrix
    rates: np.ndarray
    syndromes: np.ndarray
    failures: Callable  # from the errors found to whether each is a logical error


def bicycle(rate, count):
    x_checks, z_checks = bicycle_checks()
    errors = np.random.default_rng(0).random((count, 144)) < rate
    return Shots(
        sparse.csr_matrix(z_checks),
        np.full(144, rate),
        parities(z_checks, errors),
        lambda found: is_logical_error(x_checks, errors ^ found),
    )


def surface(noise, count, distance=5):
    circuit = memory_circuit(distance, noise)
    model = ErrorModel.from_stim(circuit.detector_error_model())
    fired, flips = circuit.compile_detector_sampler(seed=0).sample(count, separate_observables=True)
    return Shots(
        sparse.csr_matrix(model.H),
        model.error_rate,
        fired.astype(np.uint8),
        lambda found: (found @ model.observables.T % 2 != flips).any(axis=1),
    )


def ours(shots, **options):
    def decode():
        return LdpcCode(shots.H).decode_syndrome(shots.syndromes, shots.rates, threads=1, **options)

    return best_time(decode, 0.3), decode().bits


def ldpc(shots, order):
    from ldpc import BpOsdDecoder

    decoder = BpOsdDecoder(
        shots.H,
        error_channel=shots.rates.tolist(),
        max_iter=MAX_ITER,
        bp_method="minimum_sum",
        ms_scaling_factor=SCALE,
        osd_method="osd_cs" if order else "osd_0",
        osd_order=order,
    )
    return timed(lambda: [decoder.decode(syndrome) for syndrome in shots.syndromes])


def relay(shots):
    from relay_bp import MinSumBPDecoderF32

    decoder = MinSumBPDecoderF32(shots.H, shots.rates, max_iter=MAX_ITER, alpha=SCALE)
    return timed(lambda: decoder.decode_batch(shots.syndromes))


def one_by_one(shots, **options):
    code = LdpcCode(shots.H)
    return timed(
        lambda: [code.decode_syndrome(s, shots.rates, **options).bits for s in shots.syndromes]
    )


@table("Case", "A shot", "fastbp", "Beside", "Ratio", "Logical errors", needs=["ldpc", "relay_bp"])
def speed(peers):
    for name, make, rate, count in (
        ("bicycle", bicycle, 0.01, 100_000),
        ("bicycle", bicycle, 0.05, 50_000),
        ("surface", surface, 0.001, 5_000),
        ("surface", surface, 0.005, 5_000),
    ):
        shots = make(rate, count)
        sweep = ldpc(shots, 7)
        for work, (seconds, found), peer, (their_seconds, theirs) in (
            ("BP alone", ours(shots, **SAME), "relay-bp", relay(shots)),
            ("Order 0", ours(shots, osd_order=0, **SAME), "`ldpc`", ldpc(shots, 0)),
            ("Order 7", ours(shots, osd_order=7, **SAME), "`ldpc`", sweep),
            ("Order 7, our defaults", ours(shots, osd_order=7), "`ldpc`", sweep),
            ("The same, one shot a call", one_by_one(shots, osd_order=7), "`ldpc`", sweep),
        ):
            own, other = (shots.failures(np.asarray(e, np.uint8)).sum() for e in (found, theirs))
            times = compared(seconds / count, peer, their_seconds / count)
            yield f"{name}, {rate}", work, *times, f"{own} and {other} in {count:,}"
