"""Sampling, learning and denoising."""

import math

import numpy as np

import fastbp
from fastbp.denoising import black_and_white, grey

SWEEPS = {"method": "gibbs", "chains": 16, "burn_in": 49, "thin": 1}


def glass(sites, axes=2):
    shape = (round(sites ** (1 / axes)) | 1,) * axes
    J = np.random.default_rng(0).normal(0, 0.2, (axes, *shape))
    return fastbp.Ising.grid(shape, list(J), periodic=True)


def network(nodes=40):
    rng, net = np.random.default_rng(0), fastbp.BayesNet()
    counts = rng.integers(2, 5, nodes)
    for node in range(nodes):
        parents = rng.choice(range(max(node - 5, 0), node), min(node, 2), replace=False).astype(int)
        table = rng.dirichlet(np.ones(counts[node]), tuple(counts[parents]))
        net.add_node(node, int(counts[node]), parents.tolist(), table)
    return net


def spin_sweeps(sites):
    return lambda: fastbp.sample(glass(sites, 3), 16, 0, **SWEEPS)


def potts_sweeps(sites):
    side = math.isqrt(sites)
    unary = np.random.default_rng(0).normal(0, 0.5, (side, side, 7))
    model = fastbp.Pairwise.grid((side, side), unary, fastbp.Potts(0.4))
    return lambda: fastbp.sample(model, 16, 0, **SWEEPS)


def annealing(sites):
    return lambda: fastbp.annealed_log_z(glass(sites), 0, steps=300)


def ancestral(rows):
    net = network()
    return lambda: fastbp.sample(net, rows, 0, evidence={7: 1}).states


def on_rows(function, missing, **options):
    def make(rows):
        net = network()
        data = fastbp.sample(net, rows, 0).states
        if missing:
            data = np.where(np.random.default_rng(0).random(data.shape) < missing, np.nan, data)
        return lambda: function(net, data, **options)

    return make


def one_picture(sites):
    model = fastbp.Ising.grid((math.isqrt(sites),) * 2, 0.3)
    data = fastbp.sampling.Chains(model, 1, 0).draw(20)
    return lambda: fastbp.fit(model.replace(J=0), data, tie=["J", "h"], method="pseudolikelihood")


def rings(pixels):
    rows, columns = np.indices((math.isqrt(pixels),) * 2)
    return np.sin(np.hypot(rows, columns) / 9)


def two_levels(pixels):
    clean = rings(pixels) > 0
    noisy = np.float32(clean ^ (np.random.default_rng(0).random(clean.shape) < 0.1))
    return lambda: black_and_white.posterior_mean(noisy)


def grey_levels(pixels):
    noisy = np.float32(np.random.default_rng(0).normal(0.5 + rings(pixels) / 4, 0.05).clip(0, 1))
    return lambda: grey.restore(noisy, grey.LEVELS, None, 0.05, grey.COUPLING)


CASES = [
    ("sample: 16 chains of 50 sweeps, 3-D glass, per site", 50_000, spin_sweeps),
    ("sample: the same on a Potts lattice of 7 states, per site", 10_000, potts_sweeps),
    ("annealed_log_z: 300 steps on a lattice, per site", 3_000, annealing),
    ("sample: a network of 40 nodes with evidence, per draw", 50_000, ancestral),
    ("log_likelihood on that network, per row", 50_000, on_rows(fastbp.log_likelihood, 0)),
    ("the same with 20% missing, per row", 3_000, on_rows(fastbp.log_likelihood, 0.2)),
    ("fit that network by counting, per row", 30_000, on_rows(fastbp.fit, 0)),
    ("the same by 3 steps of EM, per row", 800, on_rows(fastbp.fit, 0.2, max_iter=3, tol=0)),
    ("fit one coupling to one lattice, per site", 20_000, one_picture),
    ("denoise in black and white, per pixel", 100_000, two_levels),
    ("denoise in grey, per pixel", 10_000, grey_levels),
]
