"""Factors that read their variables in turn, and remember only a summary of them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastbp import checks
from fastbp.factors.structure import Structure, Structured
from fastbp.factors.trellis import Step, Trellis, TrellisStructure

MAX_SUMMARIES = 2**16


class Factor(Structured):
    """The base of a new kind of factor: one whose weight depends on a small summary of its scope.

    Set `start`, and write `step` and `finish`. They are called when the factor is added, once
    for each summary that can arise. Messages then take time in proportion to the variables
    times the summaries, in compiled code.

    Examples
    --------
    >>> import fastbp
    >>> class NoTwoInARow(Factor):
    ...     start = 0
    ...
    ...     def step(self, summary, position, state):
    ...         return "broken" if summary == "broken" or summary and state else state
    ...
    ...     def finish(self, summary):
    ...         return summary != "broken"
    >>> model = fastbp.FactorGraph()
    >>> model.add_factor(model.add_variables(10, 2), NoTwoInARow())
    >>> round(float(np.exp(fastbp.bp(model).log_z)))
    144
    """

    start: Hashable = 0

    @abstractmethod
    def step(self, summary: Hashable, position: int, state: int) -> Hashable:
        """The next summary, when the variable at `position` is in its state number `state`."""

    @abstractmethod
    def finish(self, summary: Hashable) -> float:
        """The weight, not negative, of the assignments that end in this summary."""

    def bind(self, counts: tuple[int, ...]) -> Structure:
        name, summaries, targets = type(self).__name__, [self.start], []
        moves = 0
        for position, count in enumerate(counts):
            numbers: dict[Hashable, int] = {}
            rows = []
            for summary in summaries:
                following = [self.step(summary, position, state) for state in range(count)]
                try:
                    rows.append([numbers.setdefault(each, len(numbers)) for each in following])
                except TypeError as error:
                    raise TypeError(
                        f"{name}.step must give a hashable summary, like a tuple: {error}"
                    ) from None
                checks.require_size(len(numbers), MAX_SUMMARIES, f"{name}.step", "summaries")
            targets.append(np.array(rows, np.int32))
            checks.require_memory(64 * (moves := moves + targets[-1].size), f"{name}'s summaries")
            summaries = list(numbers)
        finished = [self.finish(each) for each in summaries]
        if any(map(np.iterable, finished)):
            raise TypeError(f"{name}.finish must give one number")
        weights = checks.weights(finished, f"{name}.finish")
        return Automaton(tuple(targets), np.arange(len(counts)), checks.log_of(weights))


@dataclass(frozen=True, eq=False)
class Automaton(TrellisStructure):
    """From node 0, variable k in state x leads from node n to ``targets[step_of[k]][n, x]``."""

    targets: tuple[np.ndarray, ...]
    step_of: np.ndarray
    log_final: np.ndarray  # the log weight of each last node

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return tuple(np.array([each.shape[1] for each in self.targets], int)[self.step_of].tolist())

    def log_weight(self, states: np.ndarray) -> np.ndarray:
        nodes = np.zeros(states.shape[:-1], np.int32)
        for position, step in enumerate(self.step_of.tolist()):
            nodes = self.targets[step][nodes, states[..., position]]
        return self.log_final[nodes]

    @cached_property
    def _finite(self) -> list[float]:
        return self.log_final[self.log_final > -np.inf].tolist() or [0.0]

    @cached_property
    def log_peak(self) -> float:
        return max(self._finite)

    @cached_property
    def log_range(self) -> float:
        return self.log_peak - min(self._finite)

    @property
    def has_zero(self) -> bool:
        return bool(np.isinf(self.log_final).any())

    @cached_property
    def exchangeable(self) -> int:
        """Those before the first step that does not commute with one before it."""
        steps: list[np.ndarray] = []
        for first in np.sort(np.unique(self.step_of, return_index=True)[1]).tolist():
            steps.append(step := self.targets[self.step_of[first]])
            closed = step.max() < len(step) == len(steps[0]) and step.size * step.shape[1] < 2**22
            if not (closed and all((a[step] == step[a].swapaxes(1, 2)).all() for a in steps)):
                return first
        return len(self.step_of)

    def exchanged(self, order: np.ndarray) -> Automaton:
        step_of = np.append(self.step_of[order], self.step_of[len(order) :])
        return self if (step_of == self.step_of).all() else replace(self, step_of=step_of)

    def weights(self) -> Trellis:
        return self._ending_in(self.log_final - self.log_peak)

    def costs(self) -> Trellis:
        return self._ending_in(self._log_costs)

    def forbidden(self) -> Trellis:
        return self._ending_in(np.where(np.isinf(self.log_final), 0, -np.inf))

    def weighted_costs(self) -> Trellis:
        return self._ending_in(self.log_final - self.log_peak + self._log_costs)

    @property
    def _log_costs(self) -> np.ndarray:
        return checks.log_of(np.where(np.isinf(self.log_final), 0, self.log_peak - self.log_final))

    def _ending_in(self, log_final: np.ndarray) -> Trellis:
        width = max([len(log_final), *map(len, self.targets)])
        start, final = np.full((2, width), -np.inf)
        start[0], final[: len(log_final)] = 0, log_final
        steps = [Step.of(*np.indices(each.shape), each, 0.0) for each in self.targets]
        lengths = np.array([each.size for each in self.targets], np.int64)
        return Trellis(start, Step.joined(steps), lengths, self.step_of, final)
