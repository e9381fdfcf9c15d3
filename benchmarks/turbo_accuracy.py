"""The LTE turbo code against others' encoders, and against a published curve."""

import csv
import hashlib

import numpy as np
from report import table
from turbo_peers import ask, commands

from fastbp import codes

SIZES = [*range(40, 512, 8), *range(512, 1024, 16), *range(1024, 2048, 32), *range(2048, 6145, 64)]


@table("Encoder", "All 188 sizes", "SHA-256 of the bits", needs=["aff3ct_turbo", "sionna"])
def encoders(peers):
    """Bit for bit, on one message of each size."""
    messages = [
        np.unpackbits(np.frombuffer(hashlib.shake_128(b"%d" % k).digest(k // 8), np.uint8))
        for k in SIZES
    ]
    ours = b"".join(codes.lte_turbo(len(each)).encode(each).tobytes() for each in messages)
    for name, command in commands(peers).items():
        if name == "Sionna":  # which is slow to start
            theirs = ask(command, "encode", *SIZES, data=np.concatenate(messages))
        else:
            theirs = b"".join(ask(command, "encode", len(each), data=each) for each in messages)
        assert theirs == ours, f"{name}'s encoder differs"
        yield name, "Bit for bit as ours", hashlib.sha256(theirs).hexdigest()[:16]


@table("Eb/N0", "Published", "float32", "Gap", "int16", "Gap", needs=["data"])
def curve(peers):
    """Within 0.05 dB at each point."""
    with (peers.data / "codes" / "curves.csv").open() as file:
        points = [point for point in csv.DictReader(file) if point["code"] == "lte_turbo(6144)"]
    levels, published = np.array([(p["ebn0_db"], p["fer"]) for p in points], float).T
    shown = (published < 0.9) & (published > 1e-4)
    options = {"max_iter": int(points[0]["max_iter"]), "scale": float(points[0]["scale"])}
    for level, theirs in zip(levels[shown], published[shown], strict=True):
        cells = [f"{level} dB", f"{theirs:.2e}"]
        for dtype in ("float32", "int16"):
            ours = codes.simulate(
                codes.lte_turbo(6144),
                level,
                rule="max-log",
                dtype=dtype,
                frame_errors=200,
                rng=0,
                **options,
            )
            gap = level - np.interp(-np.log(ours.fer[0]), -np.log(published), levels)
            cells += [f"{ours.fer[0]:.2e}", f"{gap:+.3f} dB"]
            assert abs(gap) < 0.05, cells
        yield cells
