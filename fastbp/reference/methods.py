"""The reference's `bp` and `mean_field`: its rules, as a sweeper under the driver."""

from __future__ import annotations

import copy
import random
from typing import Any

import numpy as np

from fastbp import checks
from fastbp.inference.beliefs import Beliefs
from fastbp.inference.driver import Run, drive, warn_unless_converged
from fastbp.inference.ising import symmetry
from fastbp.inference.ising.arithmetic import strongest_linear_coupling
from fastbp.inference.ising.problem import Problem
from fastbp.inference.ising.solve import choose_schedule
from fastbp.inference.ising.start import keeps_its_phase, starting_state
from fastbp.inference.options import Options
from fastbp.inference.sweeper import HOLD, Sweeper
from fastbp.models.ising import Ising
from fastbp.reference.rules import BeliefPropagation, MeanField, Rule
from fastbp.reference.schedules import SCHEDULES
from fastbp.reference.solution import ReferenceSolution
from fastbp.reference.spins import SpinSystem


def bp(model: Ising, *, evidence: Any = None, **options: Any) -> Beliefs:
    """Belief propagation in plain Python. See `fastbp.bp`.

    Examples
    --------
    >>> print(bp(Ising.grid((2,), J=1.0), evidence={0: 1}).mean.round(4))
    [1.     0.7616]
    """
    return _solve("bp", model, evidence, checks.options(Options, "bp", options))


def mean_field(model: Ising, *, evidence: Any = None, **options: Any) -> Beliefs:
    """Mean field in plain Python. See `fastbp.mean_field`.

    Examples
    --------
    >>> print(mean_field(Ising.grid((2,), J=1.0), evidence={0: 1}).mean.round(4))
    [1.     0.7616]
    """
    return _solve("mean_field", model, evidence, checks.options(Options, "mean_field", options))


class PlainSweeper(Sweeper):
    def __init__(self, rules: list[Rule], schedule: str) -> None:
        self.rules, self.problems, self.iterate = rules, len(rules), SCHEDULES[schedule]

    def sweep(self, count: int, damping: np.ndarray, tol: float) -> np.ndarray:
        return np.array(
            [
                [np.nan if kept == HOLD else self.iterate(rule, kept) for _ in range(count)]
                for rule, kept in zip(self.rules, damping.tolist(), strict=True)
            ]
        )


def _solve(method: str, model: Ising, evidence: Any, options: Options) -> Beliefs:
    problem = Problem(model, evidence)
    schedule = choose_schedule(method, problem, options.schedule)

    def beliefs(rules: list[Rule], run: Run) -> Beliefs:
        return Beliefs(method, ReferenceSolution(model, problem.batch, rules), run)

    def attempt(rules: list[Rule], active: np.ndarray | None = None) -> Run:
        def observe(run: Run) -> None:
            assert options.callback
            options.callback(beliefs(_copies(rules), run))

        sweeper = PlainSweeper(rules, schedule)
        return drive(sweeper, options, method, observe if options.callback else None, active)

    rules = _starting_rules(method, problem, options)
    run = attempt(rules)
    if schedule != "tree" and not keeps_its_phase(options) and not run.stopped:
        # Try each component that is still symmetric again, from an ordered state.
        others, eligible = _copies(rules), run.converged & symmetry.may_order(method, problem)
        seeded = [
            _seed(rule, options.tol) if ok else []
            for rule, ok in zip(others, eligible, strict=True)
        ]
        if any(seeded):
            second = attempt(others, np.array([bool(components) for components in seeded]))
            taken = [
                _keep_better(*each)
                for each in zip(rules, others, seeded, second.residual, strict=True)
            ]
            run = run.with_rows_of(second, np.array(taken))
    warn_unless_converged(run, options, method, stacklevel=3)
    return beliefs(rules, run)


def _starting_rules(method: str, problem: Problem, options: Options) -> list[Rule]:
    model, start = problem.model, starting_state(method, problem, options)
    sites = [model.variables.site(variable) for variable in model.variables]
    edges = [(i, j) for i, j in model.edges.tolist()]
    rules: list[Rule] = []
    for row, field in enumerate(problem.scaled_field().tolist()):
        J: dict[int, dict[int, float]] = {i: {} for i in sites}
        for (i, j), coupling in zip(edges, (problem.beta[row] * model.J).tolist(), strict=True):
            J[i][j] = J[j][i] = coupling
        system = SpinSystem({i: field[i] for i in sites}, J, edges, problem.constant[row])
        strong = problem.largest_coupling[row] > strongest_linear_coupling(options.tol)
        rules.append((BeliefPropagation if method == "bp" else MeanField)(system, strong))
        if start is not None:
            for i in sites:
                rules[-1].believe(i, float(start.fields[row % len(start.fields), i]))
    return rules


def _copies(rules: list[Rule]) -> list[Rule]:
    copies = [copy.copy(rule) for rule in rules]
    for rule in copies:
        rule.state = dict(rule.state)
    return copies


def _seed(rule: Rule, tol: float) -> list[dict[int, int]]:
    """Order the spins that have next to no field and no belief. Gives their components."""
    h, J = rule.system.h, rule.system.J
    weak_field, weak_belief = symmetry.weak_limits(tol)
    seeded, gaps = [], random.Random(0)
    for states in rule.system.components():
        edges = [(i, j) for i in states for j in J[i] if i < j and J[i][j]]
        quiet = {i for i in states if abs(h[i]) <= weak_field and abs(rule.field(i)) <= weak_belief}
        has_cycles = isinstance(rule, MeanField) or len(edges) > len(states)
        if has_cycles and any(i in quiet and j in quiet for i, j in edges):
            frustrated = any(J[i][j] * states[i] * states[j] < 0 for i, j in edges)
            lean = sum((h[i] + rule.field(i)) * states[i] for i in quiet)
            for i in quiet:
                size = symmetry.SEED_FIELD * (gaps.random() if frustrated else 1)
                rule.believe(i, states[i] * (-size if lean < 0 else size))
            seeded.append(states)
    return seeded


def _keep_better(
    rule: Rule, other: Rule, components: list[dict[int, int]], residual: float
) -> bool:
    better = [
        sites
        for sites in components
        if symmetry.gains(rule.log_z(sites), other.log_z(sites), residual)
    ]
    rule.state.update({i: other.state[i] for sites in better for i in sites})
    return bool(better)
