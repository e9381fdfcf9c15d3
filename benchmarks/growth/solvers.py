"""How the time of exact, gbp, trw, most_probable and covariances grows with the model."""

import numpy as np

import fastbp

FEW = {"tol": 0, "max_iter": 5}


def lattice(*shape):
    rng = np.random.default_rng(0)
    sides = (np.subtract(shape, step) for step in np.eye(len(shape), dtype=int))
    return [rng.uniform(-0.5, 0.5, side) for side in sides], rng.normal(0, 0.5, shape)


def on_lattice(solve, *across):
    def make(sites):
        shape = (sites // int(np.prod(across)), *across)
        J, h = lattice(*shape)
        return lambda: solve(fastbp.Ising.grid(shape, J, h))

    return make


def on_graph(solve, hub=False):
    def make(size):
        rng = np.random.default_rng(0)
        first = rng.integers(size, size=3 * size // 2)
        edges = np.column_stack([first, (first + rng.integers(1, size, len(first))) % size])
        if hub:
            edges = np.vstack([edges, np.column_stack([np.full(size, size), np.arange(size)])])
        J, h = rng.uniform(-0.5, 0.5, len(edges)), rng.normal(0, 0.5, size + 1)
        return lambda: solve(fastbp.Ising.from_edges(size + 1, edges, J, h))

    return make


def mixed_tree(solve):
    def make(size):
        rng = np.random.default_rng(0)
        tables = rng.random((size, 3, 7))

        def run():
            model = fastbp.FactorGraph()
            small, large = model.add_variables(size, 3), model.add_variables(size, 7)
            model.add_factors(np.column_stack([small, large]), tables)
            model.add_factors(np.column_stack([small[1:], large[small[1:] // 3]]), tables[1:])
            return solve(model)

        return run

    return make


def long_count(entries):
    size = round(entries**0.5)
    weights = np.random.default_rng(0).random(size + 1)

    def run():
        model = fastbp.FactorGraph()
        model.add_factor(model.add_variables(size, 2), fastbp.factors.Cardinality(weights))
        return fastbp.exact(model).marginals

    return run


def exact(model):
    return fastbp.exact(model).marginals


def gbp(model, **options):
    return fastbp.gbp(model, **FEW, **options).marginals


CASES = [
    ("exact on a strip 9 wide, per site", 4_500, on_lattice(exact, 9)),
    ("exact on a tree of mixed states, per pair", 10_000, mixed_tree(exact)),
    ("exact with a Cardinality, per variable and count", 200_000, long_count),
    ("most_probable on a tree, per pair", 10_000, mixed_tree(fastbp.most_probable)),
    ("gbp, 5 iterations of plaquettes, per site", 50_000, on_lattice(gbp, 251)),
    ("gbp, 5 iterations of cubes, per site", 400, on_lattice(gbp, 5, 7)),
    (
        "gbp, 5 iterations on a lattice as a factor graph, per site",
        2_000,
        on_lattice(lambda model: gbp(model.to_factor_graph()), 41),
    ),
    ("gbp_cost on a graph with a hub, per variable", 12_000, on_graph(fastbp.gbp_cost, hub=True)),
    ("trw on a random graph, per spin", 20_000, on_graph(lambda model: fastbp.trw(model).log_z)),
    (
        "bp and one spin's covariances, per site",
        30_000,
        on_lattice(lambda model: fastbp.bp(model).covariance((3, 3)), 173),
    ),
]
