"""LDPC error rates: against published curves, and of int8 against float32."""

import csv
import itertools
from pathlib import Path

import numpy as np
from report import table

from fastbp import codes

# Each code, and the range of Eb/N0 in which min-sum passes a frame error rate of 1e-3.
QUANTISED = {
    "5G, 300 in 3000": (lambda: codes.nr(300, 3000), 1.1, 1.4),
    "5G, 500 in 2500": (lambda: codes.nr(500, 2500), 0.9, 1.15),
    "Wi-Fi 1944, rate 1/2": (lambda: codes.wifi(1944, "1/2"), 1.5, 1.7),
    "Wi-Fi 648, rate 5/6": (lambda: codes.wifi(648, "5/6"), 4.15, 4.4),
    "5G, 2000 in 2250": (lambda: codes.nr(2000, 2250), 3.95, 4.15),
}


@table("Code", "Decoder", "Points", "Least ratio", "Greatest", "Geometric mean", needs=["data"])
def published(peers):
    """Within a factor of 1.5 at each point down to 1e-4, and of 1.2 in the geometric mean."""
    folder = peers.data / "codes"
    with (folder / "curves.csv").open() as file:
        points = [p for p in csv.DictReader(file) if p["schedule"] and float(p["fer"]) >= 1e-4]
    names = ("code", "rule", "schedule", "max_iter", "scale")
    for key, group in itertools.groupby(points, lambda point: [point[name] for name in names]):
        name, rule, schedule, max_iter, scale = key
        levels, theirs = np.array([(p["ebn0_db"], p["fer"]) for p in group], float).T
        options = {
            "rule": rule,
            "schedule": schedule,
            "max_iter": int(max_iter),
            "scale": float(scale or 0) or None,
        }
        curve = codes.simulate(
            codes.LdpcCode.load(folder / name), levels, frame_errors=300, rng=0, **options
        )
        ratios = curve.fer / theirs
        mean = np.exp(np.log(ratios).mean())
        figures = (f"{each:.2f}" for each in (ratios.min(), ratios.max(), mean))
        yield Path(name).stem, f"{schedule} {rule}", len(levels), *figures
        assert max(ratios.max(), 1 / ratios.min()) < 1.5
        assert max(mean, 1 / mean) < 1.2


@table("Code", "Eb/N0 in float32", "Loss in int8")
def quantisation(peers):
    """Within 0.1 dB, with default options, on the same random codewords and noise."""
    for name, (make, *levels) in QUANTISED.items():
        crossings = []
        for dtype in ("float32", "int8"):
            curve = codes.simulate(
                make(), levels, frame_errors=200, rng=0, rule="min-sum", dtype=dtype
            )
            crossings.append(np.polyval(np.polyfit(np.log10(curve.fer), levels, 1), -3))
        yield name, f"{crossings[0]:.2f} dB", f"{crossings[1] - crossings[0]:.2f} dB"
        assert crossings[1] - crossings[0] < 0.1
