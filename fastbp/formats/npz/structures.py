"""Structured factors, as the objects of a header."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastbp import checks
from fastbp.factors.automaton import Automaton
from fastbp.factors.distance import Distance
from fastbp.factors.neuron import Neuron, WeightedSum
from fastbp.factors.noisy import NoisyCauses
from fastbp.factors.structure import Structure
from fastbp.formats.npz.archive import whole_numbers


def describe(structure: Structure) -> dict[str, Any]:
    if type(structure) is Distance:
        rule = {"costs": structure.costs.tolist(), "per_factor": structure.per_factor}
        return {"kind": "distance", "states": structure.counts, **rule}
    if type(structure) is NoisyCauses:
        parents, proposals = structure.parents.tolist(), structure.proposals.tolist()
        return {"kind": "noisy-max", "parent_states": parents, "proposals": proposals}
    if type(structure) is WeightedSum:
        rule = {"bias": structure.bias, "threshold": structure.threshold}
        return {"kind": "neuron", "weights": structure.weights.tolist(), **rule}
    if type(structure) is Automaton:
        return {
            "kind": "automaton",
            "steps": [each.tolist() for each in structure.targets],
            "step_of": structure.step_of.tolist(),
            "log_weights": [None if x == -np.inf else x for x in structure.log_final.tolist()],
        }
    raise ValueError(
        f".npz cannot hold a factor of the kind {type(structure).__name__}; use pickle"
    )


def build(described: Any) -> Structure:
    builders: dict[str, Any] = {
        "distance": _distance,
        "noisy-max": _noisy,
        "automaton": _automaton,
        "neuron": _neuron,
    }
    try:
        checks.one_of(described["kind"], "a structure's kind", tuple(builders))
        return builders[described["kind"]](described)
    except KeyError as error:
        raise ValueError(f"a structure lacks {error}") from None


def is_conditional(structure: Structure) -> bool:
    """Whether the weights add up to 1 over the last variable, whatever the others are."""
    if not isinstance(structure, Automaton) or not structure.counts:
        return isinstance(structure, NoisyCauses | WeightedSum)
    nodes = np.zeros(1, int)
    for step in structure.step_of[:-1]:
        nodes = np.unique(structure.targets[step][nodes])
    logs = structure.log_final[structure.targets[structure.step_of[-1]][nodes]]
    return bool((np.abs(np.logaddexp.reduce(logs, axis=1)) < 1e-9).all())


def _distance(described: dict[str, Any]) -> Distance:
    sides = whole_numbers(described["states"], "states", 1, checks.MAX_STATES)
    costs = checks.weights(described["costs"], "costs")
    checks.value_range(costs, "costs")
    if len(sides) != 2 or costs.shape != (sides.max(),) or costs[0] or (np.diff(costs) < 0).any():
        raise ValueError("a distance has two variables, and costs by distance that rise from 0")
    return Distance(costs, sides, described.get("per_factor") is True)


def _noisy(described: dict[str, Any]) -> NoisyCauses:
    parents = whole_numbers(described["parent_states"], "parent_states", 1, checks.MAX_STATES)
    proposals = checks.distributions(described["proposals"], "proposals")
    if proposals.shape[:-1] != (parents.sum() + 1,):
        raise ValueError("proposals must have a row for each state of each parent, and the leak")
    return NoisyCauses(proposals, parents)


def _neuron(described: dict[str, Any]) -> WeightedSum:
    neuron = Neuron(described["weights"], described["bias"], threshold=described["threshold"])
    return neuron.bind((2,) * (len(neuron.weights) + 1))


def _automaton(described: dict[str, Any]) -> Automaton:
    given = [-np.inf if each is None else each for each in described["log_weights"]]
    final = checks.weights(given, "log_weights", log=True)
    width = max([len(final), *map(len, described["steps"])])
    steps = [whole_numbers(each, "a step", 0, width - 1, axes=2) for each in described["steps"]]
    step_of = whole_numbers(described["step_of"], "step_of", 0, len(steps) - 1)
    if final.ndim != 1 or not all(each.size for each in [final, *steps]):
        raise ValueError(
            "an automaton's steps must be tables and its log_weights a list, not empty"
        )
    highest, nodes = (np.array([f(each) for each in steps], int)[step_of] for f in (np.max, len))
    if (highest >= np.append(nodes, [len(final)])[1:]).any():
        raise ValueError("a step of an automaton leads to a node that the next one lacks")
    return Automaton(tuple(each.astype(np.int32) for each in steps), step_of, final)
