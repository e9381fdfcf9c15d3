"""Draws from Markov chains: choosing the moves, warming up until they mix, and spacing the draws.

Chains start at random, and run in rounds that double in length, until the halves of one round
agree. Effort is counted in work and not in seconds, so that a seed fixes the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastbp.parallel import Workers
from fastbp.sampling.chains import no_possible_state
from fastbp.sampling.diagnostics import Mixing, Monitor
from fastbp.sampling.ensemble import CLUSTERS, GIBBS, TEMPERING, Ensemble, Path
from fastbp.sampling.samples import WORST_RHAT, Outcome
from fastbp.sampling.targets import Target

RECORDS = 64  # of each chain in a round
FEWEST_RECORDS = 8
MIXED_RHAT = 1.05  # a round is then some fifteen correlation times long
SPACING = 1.25  # between draws, in correlation times
# In about nanoseconds. Moves that others may replace get a share, and few sweeps.
WARM_UP_WORK, DRAWING_WORK, TRIAL_SHARE = 1e10, 3e10, 0.25
MOST_SWEEPS, TRIAL_SWEEPS, FEWEST_SWEEPS = 2**18, 2**11, 2**8
WEAK_INFLUENCE = 1.2
# Of one sweep. A ladder past this is so long that replicas could not cross it in the time.
DEAREST_LADDER, FEWEST_RUNGS = 5e6, 4

# Takes positions (draws, sites), and gives the values of the user's functions.
Sink = Callable[[np.ndarray], dict[str, np.ndarray]]
Report = Callable[[Ensemble], object]


@dataclass(frozen=True)
class Schedule:
    """What the user has fixed."""

    method: str | None = None
    chains: int | None = None
    burn_in: int | None = None
    thin: int | None = None


@dataclass(frozen=True)
class Round:
    mixing: Mixing | None  # None if some chain was in an impossible state
    spacing: int
    records: int
    travelled: bool  # whether tempering brought every chain a state from β = 0, on average

    @property
    def is_mixed(self) -> bool:
        return bool(self.mixing and self.mixing.rhat < MIXED_RHAT and self.travelled)


def draw_from_chains(
    target: Target,
    size: int,
    schedule: Schedule,
    sink: Sink,
    rng: np.random.Generator,
    workers: Workers,
    report: Report,
) -> Outcome:
    ensemble, warm = _warmed_up(target, schedule, rng, workers, report)
    if target.may_disconnect and not (schedule.method or warm.is_mixed):
        if warm.mixing is None:
            raise no_possible_state(ensemble)
        raise _disconnected()
    records, thin = -(-size // ensemble.chains), schedule.thin
    if thin is None:
        wanted = SPACING * warm.spacing * (warm.mixing.inflation if warm.mixing else 1)
        work = DRAWING_WORK if warm.is_mixed else TRIAL_SHARE * WARM_UP_WORK
        thin = max(math.ceil(min(wanted, work / (records * ensemble.cost))), 1)
    outcome = record(ensemble, ensemble.records(records, thin, workers), records, sink)
    assert outcome.mixing
    if warm.mixing and (records < RECORDS / 2 or records * thin < warm.records * warm.spacing / 2):
        # So short a run says less about the chains than the end of their warm-up did.
        scale, before = warm.spacing / thin, warm.mixing
        inflation, sites = max(before.inflation * scale, 1), np.maximum(before.sites * scale, 1)
        if not warm.is_mixed:
            inflation = max(inflation, outcome.mixing.inflation)
        if warm.records >= FEWEST_RECORDS:
            mixing = replace(before, inflation=inflation, sites=sites)
            outcome.mixing, outcome.converged = mixing, before.rhat < WORST_RHAT and warm.travelled
    return outcome


def record(
    ensemble: Ensemble, blocks: Iterator[tuple[np.ndarray, np.ndarray]], records: int, sink: Sink
) -> Outcome:
    """Hands the ensemble's next records to the sink, and judges them."""
    monitor, burn_in = Monitor(ensemble.target.counts, ensemble.chains, records), ensemble.steps
    for positions, log_weights in blocks:
        if log_weights.min() == -np.inf:
            raise no_possible_state(ensemble)
        values = sink(positions.reshape(-1, ensemble.size))
        values = {k: v.reshape(*log_weights.shape, *v.shape[1:]) for k, v in values.items()}
        is_all = len(monitor.sites) == ensemble.size
        monitor.add(positions if is_all else positions.take(monitor.sites, 2), log_weights, values)
    mixing, thin = monitor.mixing(), (ensemble.steps - burn_in) // records
    converged = mixing.rhat < WORST_RHAT and _has_travelled(ensemble, 0)
    return Outcome(ensemble.method, mixing, converged, ensemble.chains, burn_in, thin)


def _warmed_up(
    target: Target, schedule: Schedule, rng: np.random.Generator, workers: Workers, report: Report
) -> tuple[Ensemble, Round]:
    tried: list[tuple[Ensemble, Round]] = []
    for method, path, is_last in _candidates(target, schedule.method, rng):
        ensemble = Ensemble(target, method, schedule.chains, rng, path, report)
        ensemble.order_half()
        if schedule.burn_in is None:
            work = WARM_UP_WORK * (TRIAL_SHARE if method == GIBBS and not is_last else 1)
            most = min(work / ensemble.cost, MOST_SWEEPS if is_last else TRIAL_SWEEPS)
            warm = _until_mixed(ensemble, max(most, FEWEST_SWEEPS), workers)
        else:
            records = min(schedule.burn_in // 2, RECORDS)
            spacing = max(schedule.burn_in // (2 * RECORDS), 1)
            ensemble.advance(schedule.burn_in - records * spacing, workers)
            warm = _round(ensemble, records, spacing, workers)
        if warm.is_mixed:
            return ensemble, warm
        tried.append((ensemble, warm))
    if not tried:
        raise _disconnected()
    return min(
        reversed(tried), key=lambda each: each[1].mixing.rhat if each[1].mixing else math.inf
    )


def _candidates(
    target: Target, method: str | None, rng: np.random.Generator
) -> Iterator[tuple[str, Path | None, bool]]:
    """The cheapest moves first, each with whether it is the last resort."""
    if method == GIBBS and target.may_disconnect:
        raise ValueError(
            "zeros may disconnect this model's states, so that Gibbs sampling would miss some; "
            "use method='exact' or 'tempering'"
        )
    if method:
        yield method, None, True
        return
    if not target.may_disconnect:
        if not target.is_ferromagnet or target.influence < WEAK_INFLUENCE:
            yield GIBBS, None, False
        if target.is_ferromagnet:
            yield CLUSTERS, None, False
    sweep = target.cost / target.lanes
    if sweep * FEWEST_RUNGS <= DEAREST_LADDER:
        path = Path(target, rng)
        if sweep * path.rungs <= DEAREST_LADDER:
            yield TEMPERING, path, True


def _until_mixed(ensemble: Ensemble, sweeps: float, workers: Workers) -> Round:
    latest = _round(ensemble, RECORDS, 1, workers)
    while not latest.is_mixed and ensemble.steps + 2 * latest.spacing * RECORDS <= sweeps:
        latest = _round(ensemble, RECORDS, 2 * latest.spacing, workers)
    return latest


def _round(ensemble: Ensemble, records: int, spacing: int, workers: Workers) -> Round:
    monitor, before = Monitor(ensemble.target.counts, ensemble.chains, records), ensemble.arrivals
    possible = True
    for watched, log_weights in ensemble.records(records, spacing, workers, monitor.sites):
        if possible := possible and log_weights.min() > -np.inf:
            monitor.add(watched, log_weights, {})
    mixing = monitor.mixing() if possible else None
    return Round(mixing, spacing, records, _has_travelled(ensemble, before))


def _has_travelled(ensemble: Ensemble, before: int) -> bool:
    return ensemble.method != TEMPERING or ensemble.arrivals - before >= ensemble.chains


def _disconnected() -> ValueError:
    return ValueError(
        "zeros may disconnect this model's states, and it is too large for exact draws or for "
        "tempering to mix; pass method='tempering' to take its draws all the same"
    )
