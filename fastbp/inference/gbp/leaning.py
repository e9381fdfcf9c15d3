"""From marginals that a run is to start at, to the messages that would give them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastbp.inference.discrete.network import Network
from fastbp.inference.discrete.problem import Problem
from fastbp.kernels.wiring import add_messages, subtract_peaks

# A start rules nothing out, and nothing nearly so: a belief's log comes back only step by step.
FAINTEST_LOG = -14.0
PASSES = 6


@dataclass(frozen=True)
class Leaning:
    problem: Problem
    logs: np.ndarray  # of one row's marginals

    @classmethod
    def of(cls, problem: Problem, marginals: np.ndarray) -> Leaning:
        return cls(problem, np.log(np.maximum(marginals, np.exp(FAINTEST_LOG))))

    def messages(self) -> tuple[np.ndarray, np.ndarray]:
        """The logs of each factor's messages, and their sum at each state.

        They are BP's updates with the beliefs held still, so BP's marginals give BP's messages.
        """
        network = Network(Problem(self.problem.model, None, 1, None))
        starts, scopes = network.wiring.state_starts, network.factors.scopes
        sent, received = network.uniform_messages(), np.zeros((1, len(self.logs)))
        for _ in range(PASSES):
            unary = subtract_peaks(self.logs - received, starts)[0]
            network.update_at_once(unary, sent)
            np.maximum(sent, FAINTEST_LOG, out=sent)
            received.fill(0)
            add_messages(received, sent, starts, scopes)
        return sent[0], received[0]
