"""Sampling beside dwave-samplers and pgmpy, with our set-up included."""

import numpy as np
from report import compared, table
from timing import best_time

import fastbp

CHAINS, SWEEPS, PEER_SWEEPS = 16, 500, 100
DRAWS = 10**6


def spin_updates(name, build):
    """Both sides start from their own kind of model, and run at β = 1."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    model = build()
    size = len(model.variables)
    bqm = dimod.BQM.from_numpy_vectors(np.zeros(size), (*model.edges.T, -model.J), 0, "SPIN")

    def ours(chains):
        options = {"method": "gibbs", "chains": chains, "burn_in": SWEEPS - 1, "thin": 1}
        fastbp.sample(build(), chains, 0, **options)

    def theirs(sweeps):
        options = {"beta_schedule_type": "custom", "beta_schedule": np.ones(sweeps)}
        SimulatedAnnealingSampler().sample(bqm, num_reads=1, seed=0, **options)

    whole, set_up = (best_time(lambda n=n: theirs(n + 1), 0.1) for n in (PEER_SWEEPS, 0))
    peer = (whole - set_up) / (PEER_SWEEPS * size)
    for label, chains in ((f"{name}, {CHAINS} chains", CHAINS), ("The same, one chain", 1)):
        own = best_time(lambda chains=chains: ours(chains), 1) / (chains * SWEEPS * size)
        yield label, *compared(own, "dwave-samplers", peer)


@table("Work", "fastbp", "Beside", "Ratio", needs=["data", "dwave"])
def speed(peers):
    from pgmpy.readwrite import BIFReader
    from pgmpy.sampling import BayesianModelSampling

    rng, size = np.random.default_rng(0), 200_000
    per_axis = list(rng.normal(0, 0.4, (2, 1024, 1024)))
    yield from spin_updates(
        "A spin update on 1024²", lambda: fastbp.Ising.grid((1024, 1024), per_axis, periodic=True)
    )
    edges = rng.integers(size, size=(2 * size, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]
    J = rng.normal(0, 0.4, len(edges))
    yield from spin_updates(
        "One on a random graph of 200,000 spins", lambda: fastbp.Ising.from_edges(size, edges, J)
    )
    path = peers.data / "bif" / "alarm.bif"
    net, peer_net = fastbp.load(path), BIFReader(str(path)).get_model()
    own = best_time(lambda: fastbp.sample(net, DRAWS, 0), 1)
    peer = best_time(
        lambda: BayesianModelSampling(peer_net).forward_sample(DRAWS, show_progress=False), 0.5
    )
    yield "10⁶ draws from alarm", *compared(own, "pgmpy", peer)
