"""What all discrete models have in common."""

from __future__ import annotations

import itertools
import numbers
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from fastbp import checks
from fastbp.models.domains import UNSEEN, Domains
from fastbp.models.factor_list import FactorList
from fastbp.models.graph import Graph
from fastbp.models.reduced import Reduced
from fastbp.models.topology import Sites
from fastbp.models.variables import Variables

_ONE_STATE = str, int, float, numbers.Real


class Discrete:
    """A model that cannot change, whose log weight is

        _constant + Σ_i _unary[row, i's state] + Σ_f (factor f's log weight).

    A masked site is in no factor, and `_unary` allows only its first state.
    """

    variables: Variables
    batch: int | None = None
    _sites: Sites
    _domains: Domains
    _factors: FactorList
    _unary: np.ndarray | None = None  # (rows, states), with one row unless it is a batch
    _constant = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self._sites.shape

    def states(self, variable: Any) -> list[Any]:
        """A variable's states: their names, values or positions."""
        return list(self._domains[self.variables.site(variable)].labels)

    @cached_property
    def graph(self) -> Graph:
        """The CSR arrays of the graph that joins variables with a factor in common."""
        factors = self._factors
        checks.require_memory(32 * float(np.square(factors.arities).sum()), "the model's graph")
        arrays = np.ones(len(factors.scopes), bool), factors.scopes, factors.starts
        incidence = sparse.csr_array(arrays, shape=(len(factors), self._sites.size))
        pairs = sparse.triu(incidence.T @ incidence, 1, "coo")
        edges = np.column_stack([pairs.row, pairs.col]).astype(np.int32)
        return Graph.from_edges(self._sites.size, edges)

    def neighbors(self, variable: Any) -> list[Any]:
        """The variables that share a factor with this one."""
        site = self.variables.site(variable)
        if self._has_wide_factors:  # with which `graph` is quadratic
            factors = self._factors
            own = factors.starts.searchsorted(np.flatnonzero(factors.scopes == site), "right") - 1
            others = np.setdiff1d(factors.take(own).scopes, site)
        else:
            others = self.graph.indices[self.graph.indptr[site] : self.graph.indptr[site + 1]]
        return [self.variables.name(other) for other in others.tolist()]

    @property
    def _has_wide_factors(self) -> bool:
        return False

    def log_weight(self, x: Any) -> Any:
        """The log of the unnormalised probability of states `x`: a dict, or (..., *shape).

        A batch's axis broadcasts against the last of the leading axes of `x`.
        """
        positions, leading = self._positions(x, "x")
        if self._sites.mask is not None:
            positions[:, ~self._sites.mask] = 0
        if positions.min(initial=0) == UNSEEN:
            site = int(positions.argmin()) % self._sites.size
            raise ValueError(f"x has no state for {self.variables.name(site)!r}")
        if self.batch is not None and leading[-1:] not in ((), (1,), (self.batch,)):
            raise ValueError(
                f"x has {leading[-1]} rows of states, but the model is a batch of {self.batch}"
            )
        result = self._log_weight(positions.reshape(*leading, self._sites.size))
        return result if result.ndim else float(result)

    def _log_weight(self, positions: np.ndarray) -> np.ndarray:
        leading = positions.shape[:-1]
        rows = positions.reshape(int(np.prod(leading)), self._sites.size)
        total = self._factors.log_weight(rows).reshape(leading) + self._constant
        if self._unary is None:
            return total
        row = 0 if self.batch is None else np.arange(self.batch)[:, None]
        own = self._unary[row, self._domains.starts[:-1] + positions]
        return total + own.sum(axis=-1, dtype=np.float64)

    @cached_property
    def _reduced(self) -> Reduced:
        return Reduced.of(self._factors)

    def _site(self, variable: Any, name: str) -> int:
        try:
            return self.variables.site(variable)
        except KeyError as error:
            raise ValueError(f"{name}: {error.args[0]}") from None

    def _position(self, site: int, state: Any, name: str) -> int:
        """Of one state, or `UNSEEN` for None or NaN."""
        if not isinstance(state, _ONE_STATE):
            if state is None or checks.is_nan(state, name):
                return UNSEEN
            state = np.asarray(state)[()]
        if (position := self._domains[site].position(state)) is not None:
            return position
        if state != state:
            return UNSEEN
        raise self._no_such_state(site, state, name)

    def _positions(self, x: Any, name: str) -> tuple[np.ndarray, tuple[int, ...]]:
        """Check a dict or an array of states. Gives (rows, sites), and the leading axes."""
        size, mask, axes = self._sites.size, self._sites.mask, len(self.shape)
        if isinstance(x := self.variables.by_label(x), Mapping):
            positions = np.full((1, size), UNSEEN, np.int32)
            for variable, state in x.items():
                site = self._site(variable, name)
                positions[0, site] = self._position(site, state, name)
            return positions, ()
        states = np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else x
        given = checks.rectangular(states, name)
        named = given.dtype.kind in "OU"
        checks.require_memory(
            (64 if named else 8 if self._unary is None else 24) * given.size,
            f"{name} of shape {given.shape}",
        )
        states = np.array(states, object) if named else checks.real_array(given, name)
        if states.shape[-axes:] != self.shape:
            raise ValueError(
                f"{name} must be a dict or end in the model's shape {self.shape}, "
                f"not {states.shape}"
            )
        leading = states.shape[:-axes]
        states = states.reshape(int(np.prod(leading)), size)
        if mask is not None:
            states = np.where(mask, states, np.nan)
        if named:
            sites = itertools.cycle(range(size))
            found = [*map(self._position, sites, states.flat, itertools.repeat(name))]
            return np.array(found, np.int32).reshape(states.shape), leading
        return self._domains.positions(states, partial(self._no_such_state, name=name)), leading

    def _no_such_state(self, site: int, state: Any, name: str) -> ValueError:
        shown = reprlib.repr(state.item() if isinstance(state, np.generic) else state)
        return ValueError(
            f"{name} gives {self.variables.name(site)!r} the state {shown}; "
            f"its states are {self._domains[site]}"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("graph", "_reduced")}


@dataclass(eq=False)
class Frozen(Discrete):
    """A factor graph as it stood at one moment."""

    variables: Variables
    _sites: Sites
    _domains: Domains
    _factors: FactorList

    @cached_property
    def _has_wide_factors(self) -> bool:
        return bool(self._factors.arities.max(initial=0) > 1000)

    @classmethod
    def of(cls, labels: tuple[Any, ...] | None, domains: Domains, factors: FactorList) -> Frozen:
        sites = Sites((len(domains),))
        return cls(Variables(sites, labels), sites, domains, factors)
