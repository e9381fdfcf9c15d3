"""Evidence on two-state variables, as fields."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbp import checks
from fastbp.models.ising import Ising


@dataclass(frozen=True)
class SpinEvidence:
    """A likelihood exp(constant + Σ field_i x_i), where a field of ±inf pins its spin."""

    field: np.ndarray  # (rows, sites)
    constant: float | np.ndarray
    batch: int | None


def spin_evidence(model: Ising, evidence: Any) -> SpinEvidence:
    """Check a dict from variable to state or likelihood, or an array with NaN where unseen."""
    if isinstance(evidence := model.variables.by_label(evidence), Mapping):
        return _from_mapping(model, evidence)
    if (
        isinstance(evidence, list | tuple)
        and evidence
        and all(isinstance(row, Mapping) for row in evidence)
    ):
        rows = [_from_mapping(model, row) for row in evidence]
        constants = np.array([row.constant for row in rows])
        return SpinEvidence(np.vstack([row.field for row in rows]), constants, len(rows))
    if hasattr(evidence, "columns") and model.variables.labels is not None:
        return spin_evidence(model, evidence.to_dict("records"))
    if np.ma.isMaskedArray(evidence):
        evidence = np.ma.filled(evidence.astype(float), np.nan)
    seen = checks.real_array(evidence, "evidence")
    if model.shape not in (seen.shape, seen.shape[1:]) or not seen.size:
        raise ValueError(
            f"evidence must be a dict or have the model's shape {model.shape}, with one more "
            f"leading axis for a batch; its shape is {seen.shape}"
        )
    checks.require_memory(32 * seen.size, "this evidence")
    states, mask = seen.reshape(-1, model._topology.size), model._topology.mask
    exists = True if mask is None else mask
    down, up = ((states == value) & exists for value in model.values)
    if (bad := exists & ~(down | up | np.isnan(states))).any():
        row, site = np.argwhere(bad)[0]
        raise ValueError(
            f"evidence gives {model.variables.name(site)!r} the state {states[row, site]}; states "
            f"are {model.values[0]} and {model.values[1]}, with NaN where nothing was seen"
        )
    field = np.zeros(states.shape, np.float32)
    field.ravel()[np.flatnonzero(down)], field.ravel()[np.flatnonzero(up)] = -np.inf, np.inf
    return SpinEvidence(field, 0.0, None if seen.shape == model.shape else len(seen))


def _from_mapping(model: Ising, evidence: Mapping[Any, Any]) -> SpinEvidence:
    field, constant = np.zeros((1, model._topology.size)), 0.0
    for variable, state in evidence.items():
        try:
            site = model.variables.site(variable)
        except KeyError as error:
            raise ValueError(f"evidence: {error.args[0]}") from None
        down, up = (
            math.log(weight) if weight else -math.inf
            for weight in _likelihood(model, state, f"evidence[{variable!r}]")
        )
        if down != up:
            field[0, site] = (up - down) / 2
        constant += max(down, up) if math.isinf(down + up) else (down + up) / 2
    return SpinEvidence(field, constant, None)


def _likelihood(model: Ising, state: Any, name: str) -> list[float]:
    given = checks.real_array(np.nan if state is None else state, name)
    if not given.ndim and np.isnan(given):
        return [1.0, 1.0]
    if given.shape == (2,) and (given >= 0).all() and np.isfinite(given).all():
        return given.tolist()
    if not given.ndim and given.item() in model.values:
        return [float(given == value) for value in model.values]
    raise ValueError(
        f"{name} is {state!r}; give the state {model.values[0]} or {model.values[1]}, "
        "or their two likelihoods, finite and not negative"
    )
