"""Building and reading a Bayesian network, beside pyAgrum and pgmpy."""

import tempfile

import numpy as np
from report import compared, table
from timing import best_time

import fastbp

NAMES, STATES = [f"x{k}" for k in range(1500)], ["a", "b", "c"]
# Each node's parents are the two before it.
NODES = [(name, NAMES[max(k - 2, 0) : k]) for k, name in enumerate(NAMES)]
TABLES = [np.random.default_rng(0).dirichlet([1] * 3, [3] * count) for count in range(3)]


def by_fastbp():
    net = fastbp.BayesNet()
    for name, parents in NODES:
        net.add_node(name, STATES, parents, TABLES[len(parents)])
    return net


def by_pyagrum():
    import pyagrum

    net, flat = pyagrum.BayesNet(), [each.ravel().tolist() for each in TABLES]
    for name, parents in NODES:
        net.add(pyagrum.LabelizedVariable(name, "", STATES))
        for parent in reversed(parents):
            net.addArc(parent, name)
        net.cpt(name).fillWith(flat[len(parents)])


def by_pgmpy():
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    net = DiscreteBayesianNetwork()
    for name, parents in NODES:
        net.add_node(name)
        net.add_edges_from((parent, name) for parent in parents)
        columns, states = (
            TABLES[len(parents)].reshape(-1, 3).T,
            dict.fromkeys([name, *parents], STATES),
        )
        net.add_cpds(
            TabularCPD(name, 3, columns, parents or None, [3] * len(parents) or None, states)
        )


@table("1,500 nodes of two parents", "fastbp", "Beside", "Ratio", needs=["pyagrum"])
def building(peers):
    import pyagrum

    ours = best_time(by_fastbp, 0.3)
    for peer, build in (("pyAgrum", by_pyagrum), ("pgmpy", by_pgmpy)):
        yield "Adding them one by one", *compared(ours, peer, best_time(build, 1))
    with tempfile.TemporaryDirectory() as folder:
        fastbp.save(by_fastbp(), path := f"{folder}/net.bif")
        ours, theirs = (best_time(lambda f=f: f(path), 0.5) for f in (fastbp.load, pyagrum.loadBN))
    yield "Reading them from BIF", *compared(ours, "pyAgrum", theirs)
