"""Pairwise models, factor graphs and their files."""

import math
import tempfile
from pathlib import Path

import numpy as np

import fastbp
from fastbp.factors import Cardinality, NoisyOr, Parity, Potts, TruncatedLinear

SWEEPS = {"max_iter": 20, "tol": 0, "threads": 1}


def lattice(method, axes, states, pairwise):
    def make(size):
        side = math.floor(size ** (1 / axes)) | 1
        shape = (*[side] * (axes - 1), round(size / side ** (axes - 1)))
        unary = np.random.default_rng(0).normal(size=(*shape, states))
        return lambda: method(fastbp.Pairwise.grid(shape, unary, pairwise), **SWEEPS).marginals

    return make


def wheel(size):
    rim = np.arange(1, size)
    edges = np.vstack([np.column_stack([rim, np.roll(rim, 1)]), np.column_stack([rim, 0 * rim])])
    unary = np.random.default_rng(1).normal(size=(size, 4))
    return lambda: fastbp.bp(fastbp.Pairwise(edges, unary, Potts(0.5)), **SWEEPS).marginals


def network(size):
    """With two to five states, and two parents among the twenty nodes before."""
    rng = np.random.default_rng(2)
    counts, nodes = rng.integers(2, 6, size), []
    for node, count in enumerate(counts.tolist()):
        parents = node - 1 - rng.permutation(min(node, 20))[:2]
        table = rng.dirichlet(np.ones(count), tuple(counts[parents]))
        nodes.append((f"x{node}", list("abcde"[:count]), [f"x{p}" for p in parents], table))

    def build():
        net = fastbp.BayesNet()
        for node in nodes:
            if node[0] not in net.variables:
                net.add_node(*node)
        return net

    return build


def factor_marginals(size):
    net = network(size)()
    return lambda: list(fastbp.bp(net.to_factor_graph(), **SWEEPS).factor_marginals)


def log_weights(size):
    net = network(100)()
    states = fastbp.sample(net, size, rng=3).states
    return lambda: net.log_weight(states)


def saved(suffix):
    def make(size):
        net = network(size)()

        def save_and_load():
            with tempfile.TemporaryDirectory() as folder:
                fastbp.save(net, path := Path(folder, f"net{suffix}"))
                return fastbp.load(path)

        return save_and_load

    return make


def one_by_one(factor):
    def make(size):
        rng = np.random.default_rng(4)
        scopes = (np.arange(size)[:, None] + rng.integers(1, 12, (size, 6)).cumsum(1)) % size

        def solve():
            model = fastbp.FactorGraph()
            model.add_factors(model.add_variables(size, 2)[:, None], [3, 1])
            for scope in scopes.tolist():
                model.add_factor(scope, factor(rng))
            return fastbp.bp(model, **SWEEPS).marginals

        return solve

    return make


def shuffled_count(size):
    rng = np.random.default_rng(5)
    unary, scope = rng.random((size, 2)), rng.permutation(size)

    def solve():
        model = fastbp.FactorGraph()
        model.add_factors(model.add_variables(size, 2)[:, None], unary)
        model.add_factor(scope, Cardinality(1 / (1 + np.arange(size + 1).clip(max=5))))
        return fastbp.mean_field(model, **SWEEPS).marginals

    return solve


CASES = [
    (
        "bp on a 3-D Potts lattice of 5 states, per site",
        30_000,
        lattice(fastbp.bp, 3, 5, Potts(0.5)),
    ),
    (
        "mean_field on a lattice of 16 states, per site",
        20_000,
        lattice(fastbp.mean_field, 2, 16, TruncatedLinear(0.3, 8)),
    ),
    (
        "bp on 4-colourings of a lattice, per site",
        10_000,
        lattice(fastbp.bp, 2, 4, np.where(np.eye(4), -np.inf, 0)),
    ),
    ("bp on a ring with a hub, per variable", 10_000, wheel),
    ("add_node, one at a time, per node", 2_000, network),
    ("bp and every factor's marginal, mixed states, per node", 2_000, factor_marginals),
    ("log_weight on 100 nodes, per row", 20_000, log_weights),
    ("add_factor and bp, parity checks, per factor", 1_500, one_by_one(lambda rng: Parity())),
    (
        "add_factor and bp, noisy-OR, per factor",
        300,
        one_by_one(lambda rng: NoisyOr(rng.random(5), 0.01)),
    ),
    ("mean_field on one count of a shuffled scope, per variable", 10_000, shuffled_count),
    ("save and load .uai, per node", 2_000, saved(".uai")),
    ("save and load .bif, per node", 600, saved(".bif")),
]
