"""Ising models, from the user's arrays to the results."""

import math

import numpy as np

import fastbp
from fastbp import Ising


def fields(*shape):
    return np.random.default_rng(0).normal(0, 0.5, shape)


def square(size):
    side = math.isqrt(size) | 1
    return fields(side, size // side)


def means_and_log_z(build, method=fastbp.bp, **options):
    def job():
        beliefs = method(build(), **options)
        return beliefs.mean, beliefs.log_z

    return job


def lattice(size):
    h = square(size)
    return means_and_log_z(lambda: Ising.grid(h.shape, 0.3, h))


def masked_with_evidence(size):
    h, draws = square(size)[:, ::-1], np.random.default_rng(1).random(square(size).shape)
    seen = np.where(draws < 0.1, 1, np.nan)
    return lambda: (
        fastbp.bp(Ising.grid(h.shape, 0.3, h, mask=draws < 0.8), evidence=seen).correlations
    )


def cube(size):
    side = round(size ** (1 / 3)) | 1
    h = fields(side, side + 2, size // side // (side + 2))
    return means_and_log_z(lambda: Ising.grid(h.shape, 0.15, h, periodic=True))


def antiferromagnet(size):
    shape = square(size).shape
    return means_and_log_z(lambda: Ising.grid(shape, -0.5))


def chain(size):
    h = fields(size)
    return means_and_log_z(lambda: Ising.grid(size, 0.5, h))


def tree(size):
    h, children = fields(size), np.arange(1, size)
    edges = np.column_stack([children, np.random.default_rng(1).integers(children)])
    return means_and_log_z(lambda: Ising.from_edges(size, edges, 0.5, h))


def hubs(size):
    h, rng = fields(size // 2), np.random.default_rng(1)
    edges = (len(h) * rng.random((size, 2)) ** [1, 3]).astype(np.int64)
    edges = edges[edges[:, 0] != edges[:, 1]]
    return means_and_log_z(lambda: Ising.from_edges(len(h), edges, 0.1, h))


def batch(size):
    h = fields(size, 10, 10)
    return means_and_log_z(lambda: Ising.grid((10, 10), 0.3, h))


def residual(size):
    h = square(size)
    return means_and_log_z(lambda: Ising.grid(h.shape, 0.25, h), schedule="residual")


def dense_tap(size):
    n = math.isqrt(2 * size)
    J, h = np.triu(fields(n, n), 1) / n**0.5, fields(n)
    J = J + J.T
    return means_and_log_z(lambda: Ising(J, h), fastbp.tap)


CASES = [
    ("bp and log Z on a square lattice, per site", 400_000, lattice),
    ("bp's correlations with a mask and evidence, per site", 300_000, masked_with_evidence),
    ("bp on a periodic 3-D lattice with odd sides, per site", 200_000, cube),
    ("bp on a cold antiferromagnet without a field, per site", 200_000, antiferromagnet),
    ("bp on a chain, per spin", 200_000, chain),
    ("bp on a random tree, per spin", 200_000, tree),
    ("bp on a graph with hubs and repeated edges, per edge", 100_000, hubs),
    ("bp on a batch of 10 × 10 lattices, per problem", 3_000, batch),
    ("bp by the residual schedule, per site", 10_000, residual),
    ("tap on a dense matrix, per edge", 500_000, dense_tap),
]
