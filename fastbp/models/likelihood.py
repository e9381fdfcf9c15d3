"""Evidence on any discrete model, as a log likelihood of each state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastbp import checks
from fastbp.models.discrete import Discrete
from fastbp.models.domains import UNSEEN


def log_likelihoods(model: Discrete, evidence: Any) -> tuple[np.ndarray, int | None]:
    """Check a dict, a list of dicts, or an array with NaN where nothing was seen.

    Gives an array of shape (rows, states), and the batch's size if it is one.
    """
    if isinstance(evidence := model.variables.by_label(evidence), Mapping):
        return _from_mappings(model, [evidence]), None
    if isinstance(evidence, list | tuple) and evidence and isinstance(evidence[0], Mapping):
        return _from_mappings(model, evidence), len(evidence)
    if hasattr(evidence, "columns"):
        if not len(evidence):
            raise ValueError("evidence is a frame without rows")
        return logs_of_positions(model, frame_positions(model, evidence, "evidence")), len(evidence)
    positions, leading = model._positions(evidence, "evidence")
    if len(leading) > 1 or not len(positions):
        raise ValueError(
            f"evidence must have the model's shape {model.shape}, with one more leading axis for "
            f"a batch; its shape is {(*leading, *model.shape)}"
        )
    return logs_of_positions(model, positions), leading[0] if leading else None


def frame_positions(model: Discrete, frame: Any, name: str) -> np.ndarray:
    """Of a pandas DataFrame, whose columns go by their labels."""
    positions = np.full((len(frame), model._sites.size), UNSEEN, np.int32)
    for variable, column in frame.items():
        site, (codes, states) = model._site(variable, name), column.factorize()
        found = [model._position(site, state, name) for state in states.tolist()]
        positions[:, site] = np.array([*found, UNSEEN])[codes]
    return positions


def logs_of_positions(model: Discrete, positions: np.ndarray) -> np.ndarray:
    domains = model._domains
    checks.require_memory(16 * len(positions) * domains.total, "this evidence")
    seen = positions != UNSEEN
    logs = np.repeat(np.where(seen, -np.inf, 0.0), domains.counts, axis=1)
    rows, sites = np.nonzero(seen)
    logs[rows, domains.starts[sites] + positions[seen]] = 0
    return logs


def _from_mappings(model: Discrete, rows: Any) -> np.ndarray:
    domains = model._domains
    checks.require_memory(16 * len(rows) * domains.total, "this evidence")
    positions, soft = np.full((len(rows), len(domains)), UNSEEN, np.int32), []
    for row, evidence in enumerate(rows):
        if not isinstance(evidence, Mapping):
            raise TypeError(f"evidence[{row}] must be a dict like the first, not {evidence!r}")
        for variable, state in evidence.items():
            site = model._site(variable, "evidence")
            if hasattr(state, "items"):
                state = _by_state(model, site, state)
            if isinstance(state, str | int) or not np.iterable(state):
                positions[row, site] = model._position(site, state, "evidence")
                continue
            weights = checks.weights(state, f"evidence[{variable!r}]")
            if weights.shape != (domains[site].count,):
                raise ValueError(
                    f"evidence[{variable!r}] must be a state, or a likelihood for each of its "
                    f"{domains[site].count} states; its shape is {weights.shape}"
                )
            soft.append((row, site, weights))
    logs = logs_of_positions(model, positions)
    for row, site, weights in soft:
        logs[row, domains.starts[site] : domains.starts[site + 1]] = checks.log_of(weights)
    return logs


def _by_state(model: Discrete, site: int, likelihoods: Any) -> list[Any]:
    """From a dict or a pandas Series that goes by state."""
    given = {model._position(site, state, "evidence"): w for state, w in likelihoods.items()}
    if sorted(given) != list(range(model._domains[site].count)):
        name = model.variables.name(site)
        raise ValueError(
            f"evidence[{name!r}] needs a likelihood for each of {model._domains[site]}"
        )
    return [given[position] for position in sorted(given)]
