"""Factors that depend on a count."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fastbp import checks
from fastbp.factors.automaton import Automaton
from fastbp.factors.structure import Structured, flag


class Cardinality(Structured):
    """Any function of how many variables are true, or of the sum of their states' positions.

    Messages take time and memory in proportion to the variables times the highest count at
    which the weight still changes.

    Parameters
    ----------
    weights : array or function
        The weight of each count from 0 to the highest possible, or a function of the count.
    log : bool
        Whether those are log weights.

    Examples
    --------
    >>> np.exp(Cardinality(lambda count: count == 1).bind((2, 2)).log_table())
    array([[0., 1.],
           [1., 0.]])
    """

    def __init__(self, weights: ArrayLike | Callable[[int], float], *, log: bool = False) -> None:
        log = flag(log, "log")
        self.weights = weights if callable(weights) else checks.weights(weights, "weights", log)
        self.log = log

    def bind(self, counts: tuple[int, ...]) -> Automaton:
        highest, weights = sum(counts) - len(counts), self.weights
        if callable(weights):
            checks.require_memory(64 * highest, f"Cardinality's {highest + 1:,} weights")
            weights = checks.weights([weights(k) for k in range(highest + 1)], "weights", self.log)
        if weights.shape != (highest + 1,):
            raise ValueError(
                f"Cardinality needs a weight for each count from 0 to {highest}, "
                f"but weights has the shape {weights.shape}"
            )
        # Counts past the last change of weight need not be told apart.
        top = int(np.flatnonzero(weights != weights[-1]).max(initial=-1)) + 1
        sizes, step_of = np.unique(np.array(counts, int), return_inverse=True)
        checks.require_memory(64.0 * top * sizes.sum(), f"Cardinality with {top + 1:,} counts")
        nodes = np.arange(top + 1, dtype=np.int32)[:, None]
        targets = tuple(np.minimum(nodes + np.arange(q, dtype=np.int32), top) for q in sizes)
        final = weights[: top + 1]
        return Automaton(targets, step_of, final if self.log else checks.log_of(final))
