"""`trw`, `tap` and covariances, beside what they are measured against."""

from functools import partial

import numpy as np
from report import duration, ratio, table
from timing import best_time
from workloads import spin_glass

import fastbp


def per_iteration(method, model, sweeps, **options):
    """Seconds for one more iteration, and for the rest of a call."""

    def run(count):
        return lambda: method(model, tol=0, max_iter=count, damping=0, **options)

    short, long = best_time(run(4), 0.3), best_time(run(4 + sweeps), 0.3)
    each = (long - short) / sweeps
    return each, short - 4 * each


@table("`trw` on", "An iteration", "Over one of `bp`", "Set-up")
def trw(peers):
    rng = np.random.default_rng(0)
    n, side = 100_000, 128
    edges = rng.integers(n, size=(3 * n // 2, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]
    graph = fastbp.FactorGraph()
    graph.add_variables(10_000, 3)
    scopes = np.arange(10_000)[:, None] + np.cumsum(rng.integers(1, 3000, (10_000, 3)), axis=1)
    graph.add_factors(scopes % 10_000, rng.uniform(0.5, 1, (10_000, 3, 3, 3)))
    unary = rng.normal(size=(side, side, 16))
    models = {
        "Ising 128², J ~ U(±0.5)": (spin_glass((128, 128), 0.5), 400),
        "Ising 1024², J ~ U(±0.5)": (spin_glass((1024, 1024), 0.5), 40),
        "Ising 128², J ~ U(±2)": (spin_glass((128, 128), 2), 400),
        "Ising, random graph of 10⁵": (fastbp.Ising.from_edges(n, edges, 0.3, 0.1), 200),
        "Potts 128², q = 16": (fastbp.Pairwise.grid((side, side), unary, fastbp.Potts(1.0)), 60),
        "10⁴ factors of 3 × 3 × 3": (graph, 30),
    }
    for name, (model, sweeps) in models.items():
        (plain, _), (each, rest) = (
            per_iteration(m, model, sweeps) for m in (fastbp.bp, fastbp.trw)
        )
        yield name, duration(each), ratio(each / plain), duration(rest)


@table("Sherrington-Kirkpatrick, 4,000 spins, β = 0.8", "fastbp", "Against")
def tap(peers):
    rng = np.random.default_rng(0)
    n = 4000
    J = np.triu(rng.normal(0, n**-0.5, (n, n)), 1)
    J += J.T
    model = fastbp.Ising(J, 0.5, beta=0.8)
    for dtype in (np.float32, np.float64):
        matrix, vector = J.astype(dtype), np.ones(n, dtype)
        product = best_time(partial(np.dot, matrix, vector), 0.5)
        for method in (fastbp.tap, fastbp.mean_field):
            each, _ = per_iteration(method, model, 60, dtype=dtype)
            name = f"An iteration of `{method.__name__}`, {dtype.__name__}"
            yield name, duration(each), f"a matrix-vector product, {duration(product)}"
    beliefs = fastbp.tap(model)
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    overlap = 0.5
    for _ in range(200):
        overlap = weights @ np.tanh(0.8 * (0.5 + overlap**0.5 * nodes)) ** 2 / weights.sum()
    yield (
        "Overlap at h = 0.5",
        f"{np.mean(beliefs.mean**2):.3f}",
        f"the replica value, {overlap:.3f}",
    )
    log_z = fastbp.tap(model.replace(h=0)).log_z / n
    yield "log Z / n at h = 0", f"{log_z:.4f}", f"log 2 + β²/4, {np.log(2) + 0.16:.4f}"


@table("Covariances", "Result")
def covariance(peers):
    rng = np.random.default_rng(0)
    potts = fastbp.Pairwise.grid((128, 128), rng.normal(size=(128, 128, 4)), fastbp.Potts(0.5))
    for name, model, variables in (
        ("one with all, Ising 1024²", spin_glass((1024, 1024), 0.5), [(5, 5)]),
        ("one with all, Potts 128², q = 4", potts, [(5, 5)]),
        ("all with all, Ising 64²", spin_glass((64, 64), 0.5), []),
    ):
        seconds = best_time(lambda m=model, v=variables: fastbp.bp(m).covariance(*v), 0.5)
        yield f"`bp` and {name}", duration(seconds)
    errors = []
    for seed in range(10):
        model = spin_glass((8, 8), 0.5, seed)
        truth, methods = fastbp.exact(model).covariance(), ("bp", "tap", "trw", "mean_field")
        apart = ~np.eye(64, dtype=bool).reshape(truth.shape)
        found = [getattr(fastbp, name)(model).covariance() for name in methods]
        errors.append([np.abs(each - truth)[apart].max() for each in found])
    medians = (f"`{m}` {e:.2g}" for m, e in zip(methods, np.median(errors, axis=0), strict=True))
    yield "Largest error on 8², J ~ U(±0.5), median of ten", ", ".join(medians)
