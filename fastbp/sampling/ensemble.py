"""Markov chains on one target, in teams that each have their own random numbers and thread."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastbp import checks
from fastbp.parallel import Workers
from fastbp.sampling.targets import SpinTarget, Target

GIBBS, CLUSTERS, TEMPERING = CHAIN_METHODS = ("gibbs", "swendsen-wang", "tempering")
# Work is in units of about a nanosecond.
WORK_PER_CALL = 2e8  # so that Ctrl-C is soon heard, on threads too
THREADED_WORK = 1e6
ENTRIES_PER_CALL = 2**18
SOFT = 1 - 2.0**-40  # the coldest β at which zeros are still only a penalty
RUNG_LENGTH = 1.2  # about 40% of exchanges are then accepted
MOST_RUNGS = 1024
MOST_COUNTED = 10**15
COLD = np.ones(1)


def count_of(value: Any, name: str, least: int = 1) -> int:
    """A checked number of draws, chains, sweeps or threads."""
    count = checks.integer(value, name, least)
    if count > MOST_COUNTED:
        raise ValueError(f"{name} is past the limit of {MOST_COUNTED:,}")
    return count


def optional_count(value: Any, name: str, least: int = 1) -> int | None:
    return None if value is None else count_of(value, name, least)


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


class Path:
    """From β = 0 to 1, measured by ∫ σ(L) dβ ≈ Σ √(Δβ Δ⟨L⟩) along one quick anneal.

    Even steps of this length give even rates of exchange, and the least variance of annealing.
    """

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        octaves = math.log2(max(target.strongest, 8))
        betas = np.geomspace(2**-octaves, SOFT, int(min(5 * octaves, 400)))
        self.betas = np.append(0, betas)
        pilot = target.kind(target.plan, max(target.lanes, 4), COLD, seed_from(rng))
        means = pilot.anneal(np.repeat(self.betas, 2))[0][1::2].mean(axis=1)
        steps = np.sqrt(np.diff(self.betas) * np.diff(np.maximum.accumulate(means)))
        # A quick anneal freezes early, and so misses the length that is left at the cold end.
        self.lengths = np.append(0, np.cumsum(steps + 0.5 * min(octaves, 40) / len(steps)))
        self.length = float(self.lengths[-1])

    def spaced(self, count: int) -> np.ndarray:
        return np.interp(np.linspace(0, self.length, count), self.lengths, self.betas)

    @property
    def rungs(self) -> int:
        """A multiple of four, so that four ladders fill their vectors."""
        return 4 * math.ceil((self.length / RUNG_LENGTH + 1) / 4)

    def ladder(self) -> np.ndarray:
        return np.append(1.0, self.spaced(min(self.rungs, MOST_RUNGS))[-2::-1])


class Ensemble:
    def __init__(
        self,
        target: Target,
        method: str,
        chains: int | None,
        rng: np.random.Generator,
        path: Path | None = None,
        report: Callable[[Ensemble], object] | None = None,
    ) -> None:
        """`report` is called now and then while it runs."""
        self._report = report
        self.target, self.method, self.size = target, method, len(target.counts)
        self.ladder = (path or Path(target, rng)).ladder() if method == TEMPERING else COLD
        is_small = self.size < 2**16
        per_team = {GIBBS: target.lanes, CLUSTERS: 4 if is_small else 1, TEMPERING: 4}[method]
        per_team = min(per_team, target.lanes)
        self.chains = chains or max(per_team, 8 if is_small else 4)
        replicas = self.chains * len(self.ladder)
        padded = -(-self.chains // per_team) * target.lanes
        checks.require_memory(target.bytes_for(max(replicas, padded)), "these chains")
        self.spans = [
            slice(first, min(first + per_team, self.chains))
            for first in range(0, self.chains, per_team)
        ]
        self._rng, self.steps = rng, 0
        self.teams = [self._team(span, seed_from(rng)) for span in self.spans]
        if not isinstance(target, SpinTarget):
            for team in self.teams:
                team.anneal(np.zeros(1))  # a start at random
        self.follow(target)

    def order_half(self) -> None:
        """Put every other chain of a Potts ferromagnet in one state.

        It may order with a jump, which chains that start at random would all agree to miss.
        """
        target = self.target
        if target.counts[0] == 2 or not target.is_ferromagnet:
            return
        assert target.potts_form is not None
        totals = target.potts_form[2].sum(axis=0)
        if totals.max() == -np.inf:
            return
        for team, span in zip(self.teams, self.spans, strict=True):
            states = team.get()
            states.reshape(span.stop - span.start, -1)[1 - span.start % 2 :: 2] = totals.argmax()
            team.set(states)

    def follow(self, target: Target) -> None:
        """Go on from the present states, on another target with the same variables."""
        before, self.target = self.target, target
        for number, span in enumerate(self.spans):
            if target.kind is not before.kind:
                states = self.teams[number].get()
                self.teams[number] = self._team(span, seed_from(self._rng))
                self.teams[number].set(states)
            self.teams[number].follow(target.plan)
            self.teams[number].bonds = target.bonds if self.method == CLUSTERS else None
        replicas = (self.spans[0].stop - self.spans[0].start) * len(self.ladder)
        self.cost = len(self.teams) * math.ceil(replicas / target.lanes) * target.cost
        self.cost += 10 * self.chains * (len(self.ladder) - 1)
        if self.method == CLUSTERS:
            self.cost += self.chains * (10 * self.size + 2 * target.cost)

    def saved(self) -> dict[str, Any]:
        """What `resumed` needs besides the target. It pickles."""
        return vars(self) | {"target": None, "teams": [team.checkpoint for team in self.teams]}

    @classmethod
    def resumed(cls, saved: dict[str, Any], target: Target) -> Ensemble:
        self = cls.__new__(cls)
        vars(self).update(saved, target=target)
        self.teams = [self._team(span, 0) for span in self.spans]
        for team, checkpoint in zip(self.teams, saved["teams"], strict=True):
            team.checkpoint = checkpoint
        self.follow(target)
        return self

    @property
    def arrivals(self) -> int:
        """How often a replica has come all the way from β = 0."""
        return sum(team.arrivals for team in self.teams)

    def advance(self, steps: int, workers: Workers) -> None:
        most, first = max(1, int(WORK_PER_CALL / self.cost)), np.zeros(1, np.int32)
        for done in range(0, steps, most):
            self._run(1, min(most, steps - done), first, workers)

    def records(
        self, count: int, thin: int, workers: Workers, sites: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions (records, chains, sites) and their log weights, a few records at a time."""
        width = self.chains * (self.size if sites is None else len(sites))
        most = int(min(WORK_PER_CALL / (self.cost * thin), max(ENTRIES_PER_CALL / width, 1)))
        for done in range(0, count, max(most, 1)):
            if most:
                yield self._run(min(most, count - done), thin, sites, workers)
            else:
                self.advance(thin - 1, workers)
                yield self._run(1, 1, sites, workers)

    def _run(
        self, count: int, thin: int, sites: np.ndarray | None, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = count, self.chains, self.size if sites is None else len(sites)
        checks.require_memory(12 * math.prod(shape), "a draw from each of these chains")
        states, log_weights = np.empty(shape, np.int32), np.empty(shape[:2])
        jobs = [
            partial(team.run, thin, sites, states[:, span], log_weights[:, span])
            for team, span in zip(self.teams, self.spans, strict=True)
        ]
        run_jobs(jobs, count * thin * self.cost, workers)
        self.steps += count * thin
        if self._report:
            self._report(self)
        return states, log_weights

    def _team(self, span: slice, seed: int) -> Any:
        return self.target.kind(self.target.plan, span.stop - span.start, self.ladder, seed)


def run_jobs(jobs: list[Any], work: float, workers: Workers) -> list[Any]:
    if work < THREADED_WORK:
        return [job() for job in jobs]
    return workers.map(lambda job: job(), jobs)
