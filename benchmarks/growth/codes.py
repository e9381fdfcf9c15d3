"""Jobs on LDPC, turbo and quantum codes, each with the making of its code."""

import tempfile
from pathlib import Path

import numpy as np

from fastbp import codes
from fastbp.codes.channels import awgn

INT8 = {"rule": "min-sum", "dtype": "int8"}


def noise(frames, n, ebn0, rate):
    return awgn(np.zeros((frames, n), np.uint8), ebn0, np.random.default_rng(0), rate)


def random_code(n):
    return lambda: codes.regular(n, 3, 6, rng=0)


def encode_standard(frames):
    message = np.random.default_rng(0).integers(2, size=(frames, 8448), dtype=np.uint8)
    return lambda: codes.nr(8448, 12672).encode(message)


def encode_random(n):
    H = codes.regular(n, 4, 8, rng=0).H

    def job():
        code = codes.LdpcCode(H)
        return code.encode(np.ones(code.k))

    return job


def decode_strided(frames):
    llr = np.asfortranarray(noise(frames, 1296, 3.5, 0.75), np.float64)
    return lambda: codes.wifi(1296, "3/4").decode(llr, **INT8).message


def decode_one_long(n):
    H, llr = codes.regular(n, 3, 6, rng=0).H, noise(1, n, 2, 0.5)[0]
    return lambda: codes.LdpcCode(H).decode(llr).bits


def decode_singly(frames):
    llr = noise(frames, 6000, 1.5, 0.5)

    def job():
        code = codes.nr(3000, 6000)
        return [code.decode(frame, **INT8).message for frame in llr]

    return job


def decode_one_turbo(k):
    order, llr = np.random.default_rng(0).permutation(k), noise(1, 3 * k + 12, 1.5, 1 / 3)[0]
    return lambda: codes.TurboCode(0o13, 0o15, order).decode(llr).message


def syndromes_singly(shots):
    H = codes.regular(120, 3, 6, rng=0).H
    syndromes = (np.random.default_rng(0).random((shots, 120)) < 0.03) @ H.T % 2

    def job():
        code = codes.LdpcCode(H)
        return [code.decode_syndrome(each, 0.03, osd_order=7).bits for each in syndromes]

    return job


def simulate_flips(frames):
    limits = {"max_frames": frames, "frame_errors": frames}
    return lambda: codes.simulate(codes.nr(500, 1500), 0.08, channel="bsc", rng=0, **limits)


def save_and_load(n):
    code = codes.regular(n, 3, 6, rng=0)

    def job():
        with tempfile.TemporaryDirectory() as folder:
            code.save(path := Path(folder, "code.alist"))
            return codes.LdpcCode.load(path)

    return job


CASES = [
    ("a random (3,6) code, per bit", 20_000, random_code),
    ("encode a 5G code, per frame", 1000, encode_standard),
    ("the encoder of a random (4,8) code, per bit (cubic in the end)", 5000, encode_random),
    ("decode Wi-Fi from strided float64, per frame", 2000, decode_strided),
    ("decode one long random frame, per bit", 20_000, decode_one_long),
    ("decode 5G a frame a call, per frame", 200, decode_singly),
    ("decode one long turbo frame, per bit", 20_000, decode_one_turbo),
    ("a syndrome a call with ordered statistics, per shot", 1000, syndromes_singly),
    ("simulate 5G under flips, per frame", 2000, simulate_flips),
    ("save and load an alist, per bit", 5000, save_and_load),
]
