"""BP on pairwise models and factor graphs. Our side includes set-up, and ends with marginals."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from libdai import run_libdai, with_evidence_as_factors
from report import duration, figure, ratio, table
from timing import best_time, fresh_time, one_core
from workloads import public_models

import fastbp
from fastbp import Pairwise, Potts, TruncatedLinear, TruncatedQuadratic

ITERATIONS = 100
FIXED = {"max_iter": ITERATIONS, "tol": 0}
STATES = (4, 16, 64, 256)


def lattice_time(side, q, pairwise, seconds=0.7):
    """Seconds per directed message, from arrays to marginals."""
    unary = np.random.default_rng(0).normal(size=(side, side, q))

    def solve():
        return fastbp.bp(Pairwise.grid((side, side), unary, pairwise), **FIXED).marginals

    return best_time(solve, seconds) / (ITERATIONS * 4 * side * (side - 1))


def pgmax_time(python, side, weights):
    """Seconds per directed message once compiled, which do not depend on the table's values."""
    unary = np.random.default_rng(0).normal(size=(side, side, len(weights)))
    model = Pairwise.grid((side, side), unary, weights)
    with tempfile.TemporaryDirectory() as folder, one_core():
        given, result = Path(folder, "work.npz"), Path(folder, "result.npz")
        np.savez(given, unary=unary.reshape(-1, len(weights)), edges=model.edges, table=weights)
        subprocess.run(
            [python, Path(__file__).with_name("discrete_peers.py"), given, result], check=True
        )
        saved = dict(np.load(result))
    same = {"schedule": "parallel", "damping": 0, "tol": 0, "max_iter": int(saved["iterations"])}
    ours = fastbp.bp(model, **same).marginals
    np.testing.assert_allclose(saved["marginals"].reshape(ours.shape), ours, atol=1e-4)
    return float(saved["seconds"]) / (2 * len(model.edges))


@table("A message of 16 states", "128²", "512²", "PGMax, 128²", "Ratio", needs=["pgmax"])
def lattices(peers):
    weights = np.random.default_rng(1).normal(0, 0.5, (16, 16))
    theirs = pgmax_time(peers.pgmax, 128, weights)
    for name, pairwise in {
        "Potts": Potts(1.0),
        "Truncated linear, cap 4": TruncatedLinear(0.5, 4),
        "Truncated quadratic, cap 16": TruncatedQuadratic(0.1, 16),
        "One table": weights,
    }.items():
        small, large = (lattice_time(side, 16, pairwise) for side in (128, 512))
        yield name, *map(duration, (small, large, theirs)), ratio(theirs / small)


@table("64², ns per message and state", *(f"q = {q}" for q in STATES))
def states(peers):
    for name, pairwise in {
        "Potts": lambda q: Potts(1.0),
        "Truncated linear, cap q/2": lambda q: TruncatedLinear(4 / q, q / 2),
        "Truncated quadratic, cap 16": lambda q: TruncatedQuadratic(0.1, 16),
    }.items():
        yield name, *(f"{lattice_time(64, q, pairwise(q)) / q * 1e9:.2f}" for q in STATES)


@table("A table per edge, q = 16", "A message", "Share of one core's bandwidth")
def tables(peers):
    block = np.ones(2**27, np.float32)
    bandwidth = block.nbytes / best_time(block.max, 1.0)
    for side in (128, 512):
        shapes = ((side - 1, side, 16, 16), (side, side - 1, 16, 16))
        given = [np.random.default_rng(2).random(shape, np.float32) for shape in shapes]
        seconds = lattice_time(side, 16, given, 10)
        # Half a table is read per message, and the message is read and written.
        share = 4 * (16 * 16 / 2 + 2 * 16) / seconds / bandwidth
        yield f"{side}²", duration(seconds), f"{share:.0%} of {figure(bandwidth / 1e9)} GB/s"


def libdai_time(program, case):
    graph = with_evidence_as_factors(case.model, case.evidence)
    method = f"BP[updates=SEQFIX,tol=-1,maxiter={ITERATIONS},logdomain=%d]"
    try:
        return run_libdai(program, graph, method % 0)[0]
    except (subprocess.CalledProcessError, ValueError):  # the quicker domain fails on underflow
        return run_libdai(program, graph, method % 1)[0]


@table("An iteration on the 26 UAI 2014 models", "Against libDAI", needs=["data", "libdai"])
def public(peers):
    gains = {}
    for case in public_models(peers.data / "uai"):

        def solve(model, evidence=case.evidence):
            return fastbp.bp(model, evidence=evidence, **FIXED).marginals

        gains[case.name] = libdai_time(peers.libdai, case) / fresh_time(case.model, solve)
    yield "Geometric mean", ratio(np.exp(np.log([*gains.values()]).mean()))
    for label, choose in (("Least", min), ("Greatest", max)):
        name = choose(gains, key=gains.get)
        yield f"{label}, {name}", ratio(gains[name])


@table("10,000 rows of evidence", "At once", "In a loop", "Ratio", needs=["data"])
def batches(peers):
    for path in sorted((peers.data / "bif").glob("[ah]*.bif*")):
        net, rng = fastbp.load(path), np.random.default_rng(3)
        likely = fastbp.most_probable(net).states
        rows = np.where(rng.random((10_000, len(likely))) < 0.2, likely, np.nan)

        def solve(evidence, net=net):
            return fastbp.bp(net, evidence=evidence).marginals

        once = best_time(lambda rows=rows: solve(rows), 0.5)
        loop = best_time(lambda rows=rows: [solve(each) for each in rows[:1000]], 0.5) * 10
        yield path.name.partition(".")[0], duration(once), duration(loop), ratio(loop / once)


@table("10⁶ factors", "Adding them", "50 iterations")
def building(peers):
    rng = np.random.default_rng(4)
    for arity, q in ((2, 2), (2, 3), (3, 2)):
        first = rng.integers(500_000, size=(10**6, 1))
        scopes = (first + np.cumsum(rng.integers(1, 1000, (10**6, arity)), axis=1)) % 500_000
        weights = rng.uniform(0.5, 1, (10**6, *[q] * arity))

        def build(scopes=scopes, weights=weights, q=q):
            model = fastbp.FactorGraph()
            model.add_variables(500_000, q)
            model.add_factors(scopes, weights)
            return model

        model, options = build(), FIXED | {"max_iter": 50}
        sweeps = best_time(lambda model=model, options=options: fastbp.bp(model, **options), 0.5)
        yield (
            f"On {arity} variables of {q} states",
            duration(best_time(build, 0.5)),
            duration(sweeps),
        )
