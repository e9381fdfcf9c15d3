"""Reading and writing models of about 10 MB, beside NumPy parsing the same numbers."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from report import duration, table
from timing import best_time

import fastbp


def chain(rng, factors, arity, states, digits):
    model = fastbp.FactorGraph()
    x = model.add_variables(factors + arity - 1, states)
    tables = rng.uniform(0.1, 1, (factors, *[states] * arity)).round(digits)
    model.add_factors(np.lib.stride_tricks.sliding_window_view(x, arity), tables)
    return model


def network(rng, nodes, parents, states):
    net = fastbp.BayesNet()
    for node in range(nodes):
        above = [f"x{k}" for k in range(max(node - parents, 0), node)]
        rows = rng.multinomial(10**6, np.ones(states) / states, [states] * len(above)) / 10**6
        net.add_node(f"x{node}", [f"s{k}" for k in range(states)], above, rows)
    return net


@table("Model", "File", "MB", "Read", "NumPy", "Write")
def speed(peers):
    rng, timed = np.random.default_rng(0), partial(best_time, seconds=0.7)
    small, large = chain(rng, 180_000, 2, 2, 6), chain(rng, 17, 4, 16, 6)
    cases = [
        ("180,000 factors of 4 entries", ".uai", small),
        ("17 factors of 65,536 entries", ".uai", large),
        ("8 such factors, 17 digits", ".uai", chain(rng, 8, 4, 16, 17)),
        ("350,000 factors of zeros and ones", ".uai", chain(rng, 350_000, 2, 2, 0)),
        ("180,000 factors of 4 entries", ".fg", small),
        ("17 factors of 65,536 entries", ".fg", large),
        ("180,000 factors of 4 entries", ".npz", small),
        ("750 nodes of 256 rows", ".bif", network(rng, 750, 4, 4)),
        ("60,000 nodes of 2 rows", ".bif", network(rng, 60_000, 1, 2)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix, model in cases:
            path = Path(folder, f"model{suffix}")
            write, read = (
                timed(partial(fastbp.save, model, path)),
                timed(partial(fastbp.load, path)),
            )
            parsing = ""
            if suffix in (".uai", ".fg"):
                numbers = path.read_text().removeprefix("MARKOV")
                parsing = duration(timed(partial(np.fromstring, numbers, sep=" ")))
            size = f"{path.stat().st_size / 1e6:.1f}"
            yield name, f"`{suffix}`", size, duration(read), parsing, duration(write)
