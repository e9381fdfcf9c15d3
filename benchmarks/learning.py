"""`fit` beside scikit-learn's BernoulliRBM and pyAgrum's EM."""

import itertools
import time
from functools import partial

import numpy as np
from report import duration, ratio, table
from timing import best_time

import fastbp

HIDDEN, ROWS, ITERATIONS = 16, 1000, 5
COLUMNS = "Score", "Time", "`fit`'s score", "Time", "Ratio"
EDGES = np.array(list(itertools.product(range(64), range(64, 64 + HIDDEN))))
RATES = (0.01, 0.02, 0.05, 0.1, 0.2)


def as_ising(peer):
    """From units of 0 and 1 to spins."""
    W = peer.components_.T
    fields = peer.intercept_visible_ + W.sum(1) / 2, peer.intercept_hidden_ + W.sum(0) / 2
    return fastbp.Ising.from_edges(64 + HIDDEN, EDGES, W.ravel() / 4, np.concatenate(fields) / 2)


@table("`BernoulliRBM`", *COLUMNS)
def machine(peers):
    from sklearn.datasets import load_digits
    from sklearn.neural_network import BernoulliRBM

    pixels = np.random.default_rng(0).permutation(load_digits().data > 7) * 1.0
    spins = np.hstack([2 * pixels - 1, np.full((len(pixels), HIDDEN), np.nan)])

    def held_out(model):
        return fastbp.log_likelihood(model, spins[1400:]).mean()

    def ours(steps):
        blank = fastbp.Ising.from_edges(64 + HIDDEN, EDGES, 0)
        return fastbp.fit(blank, spins[:1400], max_iter=steps, rng=0)

    scores = {steps: held_out(ours(steps)) for steps in (25, 50, 100, 200, 400, 800, 1600, None)}
    make = partial(BernoulliRBM, HIDDEN, random_state=0)
    for passes, rates in ((10, [0.1]), (10, RATES), (100, RATES)):  # its defaults, and then tuned
        trained = [make(n_iter=passes, learning_rate=rate).fit(pixels[:1400]) for rate in rates]
        peer = max(trained, key=lambda peer: held_out(as_ising(peer)))
        theirs = best_time(lambda peer=peer: peer.fit(pixels[:1400]), 0.5)
        goal = held_out(as_ising(peer))
        steps = next((steps for steps, score in scores.items() if score >= goal), None)
        own = best_time(lambda steps=steps: ours(steps), 0.3)
        figures = f"{goal:.2f}", duration(theirs), f"{scores[steps]:.2f}", duration(own)
        yield f"{passes} passes at a rate of {peer.learning_rate}", *figures, ratio(theirs / own)
    own = best_time(lambda: ours(None), 0.5)
    yield "None: `fit` with its defaults", "", "", f"{scores[None]:.2f}", duration(own), ""


@table("EM", *COLUMNS, needs=["data", "pyagrum"])
def em(peers):
    import pandas as pd
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    path = str(peers.data / "bif" / "alarm.bif")
    rng, truth = np.random.default_rng(0), fastbp.load(path)
    states = fastbp.sample(truth, ROWS, rng).states
    missing, names = rng.random(states.shape) < 0.2, list(truth.variables)
    columns = {name: np.array(truth.states(name))[states[:, k]] for k, name in enumerate(names)}
    frame = pd.DataFrame(columns).mask(missing)
    start = fastbp.fit(truth, states[:10], pseudocount=1)  # far from the optimum

    def ours():
        return fastbp.fit(start, frame, pseudocount=1, max_iter=ITERATIONS, tol=0)

    own, template = best_time(ours, 1), pyagrum.loadBN(path)
    for k, name in enumerate(names):
        axes = [*reversed(start.scopes[k])]  # pyAgrum's first is the fastest
        template.cpt(name).fillWith(
            template.cpt(name).reorganize(axes).fillWith(start.table(k).ravel().tolist())
        )
    marked, began = frame.fillna("?"), time.perf_counter()
    learner = pyagrum.BNLearner(marked, template, ["?"])
    learner.setNumberOfThreads(1)
    learner.useSmoothingPrior(1)
    learner.useEMWithRateCriterion(1e-12, 0)
    learner.EMsetMaxIter(ITERATIONS)
    learned = learner.learnParameters(template)
    theirs = time.perf_counter() - began
    as_ours = fastbp.BayesNet()
    for node in learned.topologicalOrder():
        name = learned.variable(node).name()
        parents = [*reversed(learned.cpt(name).names)][:-1]
        as_ours.add_node(name, truth.states(name), parents, learned.cpt(name).toarray())
    peer, score = (f"{fastbp.log_likelihood(each, frame).mean():.3f}" for each in (as_ours, ours()))
    yield "pyAgrum", peer, duration(theirs), score, duration(own), ratio(theirs / own)
