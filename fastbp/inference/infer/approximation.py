"""Spending a time on approximations, each better and slower than the last."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np

from fastbp.inference import iterative
from fastbp.inference.beliefs import Beliefs
from fastbp.inference.discrete.problem import Model
from fastbp.inference.gbp.choice import DEFAULT_SIZE, LARGEST_SIZE, Request
from fastbp.inference.gbp.jobs import Cost, Job
from fastbp.inference.gbp.solve import solve
from fastbp.inference.infer.mixture import Mixture, Phase, padded
from fastbp.inference.infer.sampled import with_sampled_marginals
from fastbp.inference.infer.symmetries import REVERSE, SHIFT, Symmetries
from fastbp.inference.options import Options
from fastbp.models.factor_graph import FactorGraph
from fastbp.models.ising import Ising

TOL = 1e-5
# A run that stopped with a larger residual than this has not settled.
SETTLED = 1e-3
# BP that has not settled after so many iterations goes on only if there is no time for regions.
BP_ITERATIONS = 100
# A phase less likely than this is not followed further.
NEGLIGIBLE = 1e-9
MOST_PHASES = 8
HOPELESS_PER_SITE = 0.2
# To choose and lay out regions, for one variable of one factor.
REGION_SECONDS_PER_SLOT = 3e-6
# To fill their tables, and again to read the marginals from them.
SECONDS_PER_BYTE = 7e-10
# Regions are not begun without the time for so many iterations, from a cold and a warm start.
FEWEST_ITERATIONS = 6, 1.5
# A run that was cut short is taken if it has moved this many residuals from the last result:
# from one that had not settled either, and from one that had.
CLEAR_GAIN, SURE_GAIN = 3, 100
# Larger regions have nothing more to give once they change no probability by more than this.
NO_GAIN = 2e-5


class Approximation:
    """`main` is the best result so far, and `others` are the same method's other phases."""

    def __init__(
        self,
        model: Model,
        evidence: Any,
        deadline: float,
        memory: float,
        threads: int | None,
        slots: float,
    ) -> None:
        self.model, self.evidence, self.deadline = model, evidence, deadline
        self.memory, self.threads = memory, threads
        self.view = model._frozen if isinstance(model, FactorGraph) else model
        self.region_seconds = REGION_SECONDS_PER_SLOT * slots
        self.others: list[Phase] = []
        self.is_warm = False  # whether BP settled

    @property
    def left(self) -> float:
        return self.deadline - perf_counter()

    def improve(self) -> Beliefs:
        began = perf_counter()
        self.main, name = self._bp(None, 0.8, BP_ITERATIONS), "bp"
        if self.main.bound == "exact":
            return self.main
        self.symmetries = Symmetries.of(self.model, self.evidence)
        history = np.atleast_2d(self.main.history)
        falling = history[:, -1] < history[:, len(history[0]) // 2] / 2
        if np.any(falling & ~self.main.converged):
            self._go_on_with_bp(0.5, perf_counter() - began)
        bp_seconds = perf_counter() - began
        if np.any(self.main.residual <= SETTLED):
            self._find_other_phases(bp_seconds)
        # From a uniform start, regions would break an ordered state into domains.
        self.is_warm = bool(self.others or np.all(self.main.residual <= SETTLED))
        with contextlib.suppress(MemoryError):
            for job, cost in self._growing_regions():
                change = self._refine(job, cost)
                if change is None:
                    break
                name = f"gbp on {cost.kind} of up to {cost.size:,} entries"
                if self.main.bound == "exact":
                    return dataclasses.replace(self.main, method="gbp on a junction tree")
                if change <= NO_GAIN:
                    break
        if name == "bp" and self._suits_chains(bp_seconds):
            self.main = with_sampled_marginals(self.model, self.evidence, self.main, self.deadline)
            name = self.main.method
        elif name == "bp" and not np.all(self.main.converged):
            self._go_on_with_bp(0.8, bp_seconds)
        if not (
            self.others
            or self.symmetries.of_all[:, :, np.bincount(self.symmetries.component) > 1].any()
        ):
            return dataclasses.replace(self.main, method=name)
        mixture = self._mixture()
        phases = f", over {mixture.phases} phases" if mixture.phases > 1 else ", made symmetric"
        return Beliefs(name + phases, mixture, self.main._run)

    def _suits_chains(self, bp_seconds: float) -> bool:
        """Setting them up takes about as long as BP did, and zeros could trap them."""
        if np.any(self.main.residual <= SETTLED) or self.left < 2 * bp_seconds:
            return False
        if isinstance(self.model, Ising):
            return bool(np.isfinite(self.main.log_z).all())
        network = self.main._solution.network  # type: ignore[attr-defined]
        return not (
            network.weights.any_zero
            or network.weights.any_gaussian
            or network.plainly_impossible.any()
        )

    def _mixture(self) -> Mixture:
        return Mixture(self.view, self.symmetries, self.main, self.others)

    def _options(self, init: Any, share: float) -> Options:
        options = Options(tol=TOL, init=init, threads=self.threads, progress=False)
        return dataclasses.replace(options, deadline=perf_counter() + share * self.left)

    def _bp(self, init: Any, share: float, max_iter: int = 1000) -> Beliefs:
        options = dataclasses.replace(self._options(init, share), max_iter=max_iter)
        return iterative.run("bp", self.model, self.evidence, options)

    def _go_on_with_bp(self, share: float, seconds_before: float) -> None:
        if share * self.left > seconds_before:
            self.main = self._bp(self.main, share)

    def _find_other_phases(self, seconds_each: float) -> None:
        """Start BP again from the result's images under the moves that only fields resist."""
        marginals, until = padded(self.main), perf_counter() + self.left / 3
        for component, move, steps in self._moves():
            if perf_counter() + seconds_each > until or len(self.others) == MOST_PHASES:
                break
            inside = (self.symmetries.component == component)[:, None]
            start = np.where(inside, self.symmetries.moved(marginals, move, steps), marginals)
            if self._is_hopeless(start, int(inside.sum())):
                continue
            other = self._bp(start.reshape(self.main.marginals.shape), 0.2)
            if np.all(other.residual <= np.maximum(self.main.residual, SETTLED)):
                self.others.append(Phase(other, component))
                self._drop_unlikely_phases()

    def _moves(self) -> Iterator[tuple[int, int, int]]:
        symmetries = self.symmetries
        sizes, (mirrored, shifted) = (
            np.bincount(symmetries.component),
            np.logical_and.reduce(symmetries.of_all, axis=1),
        )
        candidates = np.flatnonzero(symmetries.of_factors.any(axis=0) & ~shifted & (sizes > 3))
        for component in candidates[np.argsort(-sizes[candidates])][:MOST_PHASES].tolist():
            states = symmetries.counts[np.argmax(symmetries.component == component)]
            if states > 2:
                yield from ((component, SHIFT, steps) for steps in range(1, min(states, 64)))
            elif not mirrored[component]:
                yield component, REVERSE, 1

    def _is_hopeless(self, start: np.ndarray, sites: int) -> bool:
        """Whether the fields object to a start more than BP could make up for."""
        if (fields := self.symmetries.fields) is None:
            return False
        loss = np.nansum((padded(self.main) - start) * fields, axis=(1, 2))
        return bool((loss > max(-2 * np.log(NEGLIGIBLE), HOPELESS_PER_SITE * sites)).all())

    def _drop_unlikely_phases(self) -> None:
        weighed = zip(self.others, self._mixture().weights, strict=True)
        self.others = [phase for phase, weight in weighed if weight.max() > NEGLIGIBLE]

    def _may_have_regions(self, size: int | None) -> bool:
        quick = size is None and Job.on_plaquettes(
            self.model, self.evidence, Request(None, None, None)
        )
        return (
            bool(quick) or self.region_seconds * (self.main._solution.batch or 1) < 0.7 * self.left
        )

    def _growing_regions(self) -> Iterator[tuple[Job, Cost]]:
        """Each is tried only if it could run for as many iterations as the last one took."""
        size, last = None, None
        while (size or 0) <= LARGEST_SIZE and self._may_have_regions(size):
            began = perf_counter()
            job = Job.of(self.model, self.evidence, None, size)
            cost, runs = job.cost(), 1 + len(self.others)
            self.region_seconds = max(
                self.region_seconds, (perf_counter() - began) / (self.main._solution.batch or 1)
            )
            iterations: float = min(np.max(self.main.iterations) / 2, 30) if last else 0
            iterations = 3 if cost.exact else max(iterations, FEWEST_ITERATIONS[self.is_warm])
            seconds = runs * (iterations * cost.seconds + 2 * SECONDS_PER_BYTE * cost.bytes)
            if runs * cost.bytes > self.memory or seconds > self.left:
                return
            if cost != last:
                yield job, cost
            # Small sizes are passed over quickly, to leave the time to the largest that fits.
            quick = 256 * seconds < self.left and cost != last
            size, last = (
                (size or DEFAULT_SIZE) * (16 if quick and cost.kind == "join graph" else 4),
                cost,
            )

    def _refine(self, job: Job, cost: Cost) -> float | None:
        """Run every phase on these regions. Gives the largest change, or None if it is no gain."""
        starts = [self.main.marginals, *(phase.beliefs.marginals for phase in self.others)]
        runs = []
        for number, start in enumerate(starts if self.is_warm and not cost.exact else [None]):
            options = self._options(start, 1 / (len(starts) - number))
            options.deadline -= SECONDS_PER_BYTE * cost.bytes
            runs.append(solve(job, options))
        change = float(np.nanmax(np.abs(runs[0].marginals - self.main.marginals)))
        worst = max(np.max(run.residual) for run in runs)
        before = np.max(self.main.residual)
        # From a fixed point, boxes move steadily towards their own. Anything else strays first.
        steady = self.is_warm and cost.kind in ("plaquettes", "boxes")
        if not (steady and min(np.min(run.iterations) for run in runs) > 1) and not worst <= max(
            10 * TOL, before, change / (SURE_GAIN if before <= SETTLED else CLEAR_GAIN)
        ):
            return None
        self.main = runs[0]
        self.others = [
            Phase(run, old.component) for run, old in zip(runs[1:], self.others, strict=False)
        ]
        self._drop_unlikely_phases()
        return change
