"""Marginals, correlations and log Z of a state.

    log Z = constant + Σ_i [S(m_i) + βh_i m_i] + Σ_ij (the edge's term),

where an edge's term is βJ_ij m_i m_j in mean field, and Bethe's in BP (csrc/ising/measures.hpp).
TAP adds (βJ_ij)² (1 − m_i²)(1 − m_j²) / 2 to mean field's.
Tree-reweighted BP counts Bethe's term of J / ρ, and its slack, ρ times.
Sums are in float64, block by block in a fixed order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastbp.inference.ising.arithmetic import SITE_RULES
from fastbp.inference.ising.problem import Problem
from fastbp.inference.ising.state import State
from fastbp.kernels.ising import pair_beliefs, spin_entropy_in_place, tanh_in_place
from fastbp.models.ising import Ising
from fastbp.models.topology import EdgeBlock


@dataclass(frozen=True)
class IsingSolution:
    method: str
    problem: Problem
    state: State

    @property
    def model(self) -> Ising:
        return self.problem.model

    @property
    def batch(self) -> int | None:
        return self.problem.batch

    def marginal(self, site: int) -> np.ndarray:
        return _probabilities(self.state.fields[:, site])

    def marginals(self) -> np.ndarray:
        fields = self.state.fields
        marginals = np.empty((*fields.shape, 2), fields.dtype)
        for sites in self.problem.site_blocks():
            _probabilities(fields[:, sites], marginals[:, sites])
        return self.problem.topology.shaped(marginals)

    def mean(self) -> np.ndarray:
        if self.model.values == (0, 1):
            return self.marginals()[..., 1].copy()
        return self.problem.topology.shaped(tanh_in_place(self.state.fields.copy()))

    def factor_marginals(self) -> np.ndarray:
        tables = self._per_edge(4)
        for block, table in self.edge_tables():
            tables[:, block.span] = np.moveaxis(table, 0, -1)
        return tables.reshape(len(tables), -1, 2, 2)[0 if self.batch is None else slice(None)]

    def messages(self) -> np.ndarray:
        return _probabilities(self.message_fields())[0 if self.batch is None else slice(None)]

    def message_fields(self) -> np.ndarray:
        """To each edge's two ends: (rows, edges, 2)."""
        fields = np.zeros((self.problem.rows, self.problem.topology.edge_count, 2))
        for block in self.problem.blocks():
            if self.state.messages:
                fields[:, block.span] = np.moveaxis(self.state.messages.read(block), 0, -1)
        return fields

    def correlations(self) -> Any:
        products, values = np.outer(self.model.values, self.model.values).ravel(), self._per_edge()
        for block, table in self.edge_tables():
            values[:, block.span] = np.einsum("s,s...->...", products, table)
        squares = np.broadcast_to(1.0, self.state.fields.shape)  # only lattices have self-loops
        rows = 0 if self.batch is None else slice(None)
        return self.problem.topology.arrange(values[rows], squares[rows])

    def log_z(self) -> np.ndarray:
        return self._log_z_and_energy[0]

    def energy(self) -> np.ndarray:
        return self._log_z_and_energy[1]

    @cached_property
    def _log_z_and_energy(self) -> tuple[np.ndarray, np.ndarray]:
        entropy, log_weight = np.zeros((2, self.problem.rows))
        own = self.problem.own
        for sites, site_entropy, field_term in self.site_terms():
            entropy += own(sites, site_entropy).sum(axis=1)
            log_weight += own(sites, field_term).sum(axis=1)
        for block, log_z, coupling_term in self.edge_sums():
            log_weight += own(block.first, coupling_term).sum(axis=1)
            if self.method != "mean_field":
                entropy += own(block.first, log_z - coupling_term).sum(axis=1)
        entropy, log_weight = self.problem.total(np.array([entropy, log_weight]))
        log_weight += self.problem.constant
        return entropy + log_weight, -log_weight

    def bound(self, converged: bool) -> str | None:
        if self.method == "mean_field":
            return "lower"
        if self.method != "bp":
            return "upper" if self.problem.bounds_log_z else None
        return "exact" if converged and self.problem.topology.forest_order is not None else None

    def site_terms(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Block by block: the sites, their entropies and their βh m."""
        mask = self.problem.topology.mask
        for sites in self.problem.site_blocks():
            beliefs = np.array(self._fields[:, sites], np.float64, order="C")
            field = self.problem.scaled_field(sites)
            field_term = np.where(np.isinf(field), 0, field) * tanh_in_place(beliefs.copy())
            entropy = spin_entropy_in_place(beliefs)
            yield sites, entropy if mask is None else entropy * mask[sites], field_term

    def edge_sums(self) -> Iterator[tuple[EdgeBlock, np.ndarray, np.ndarray]]:
        """Block by block: the edges, their terms of log Z, and their mean log weights."""
        if self.method not in SITE_RULES:
            for block, coupling, log_z, table in self.edge_terms():
                yield block, log_z, coupling * ((table[0] + table[3]) - (table[1] + table[2]))
            return
        means = tanh_in_place(np.array(self.state.fields, np.float64, order="C"))
        for block in self.problem.blocks():
            coupling = self.problem.scaled_couplings(block)
            first, second = means.take(block.first, axis=1), means.take(block.second, axis=1)
            term = coupling * first * second
            if self.method == "tap":
                reaction = coupling**2 * (1 - first**2) * (1 - second**2)
                yield block, term + reaction / 2, term + reaction
            else:
                yield block, term, term

    def edge_tables(self) -> Iterator[tuple[EdgeBlock, np.ndarray]]:
        """Block by block: the edges, and their four beliefs (4, rows, edges)."""
        if self.method not in SITE_RULES:
            yield from ((block, table) for block, _, _, table in self.edge_terms())
            return
        fields = self.state.fields
        for block in self.problem.blocks():
            _, table = pair_beliefs(0.0, fields[:, block.first], fields[:, block.second], 0.0, 0.0)
            if self.method == "tap":
                # The covariance J (1 − m²)(1 − m²), as far as probabilities can hold it.
                shift = 4 * self.problem.scaled_couplings(block) * table[0] * table[3]
                shift = shift.clip(-np.minimum(table[0], table[3]), np.minimum(table[1], table[2]))
                table += np.multiply.outer([1, -1, -1, 1], shift)
            yield block, table

    def edge_terms(self) -> Iterator[tuple[EdgeBlock, np.ndarray, np.ndarray, np.ndarray]]:
        """Block by block: the edges, their βJ, their terms of log Z, and their four beliefs.

        For the methods that have beliefs about pairs.
        """
        problem, (fields, messages) = self.problem, (self._fields, self.state.messages)
        for block in problem.blocks():
            coupling = problem.scaled_couplings(block)
            ends = fields[:, block.first], fields[:, block.second]
            to_first, to_second = messages.read(block) if messages else (0.0, 0.0)
            if problem.weights is None:
                yield block, coupling, *pair_beliefs(coupling, *ends, to_first, to_second)
                continue
            weight, slack = block.pick(problem.weights), np.zeros(coupling.shape)
            wanted = slack if problem.bounds_log_z else None
            log_z, table = pair_beliefs(coupling, *ends, to_first, to_second, wanted)
            yield block, weight * coupling, weight * (log_z + slack), table

    @cached_property
    def _fields(self) -> np.ndarray:
        """The upper bound needs beliefs that follow from the messages to the last digit."""
        problem, messages = self.problem, self.state.messages
        if problem.weights is None or messages is None:
            return self.state.fields
        fields = np.ascontiguousarray(problem.scaled_field())
        firsts = problem.topology.size * np.arange(problem.rows)[:, None]
        for block in problem.blocks():
            counted = messages.read(block) * block.pick(problem.weights)
            for sites, values in zip((block.first, block.second), counted, strict=True):
                np.add.at(fields.reshape(-1), (firsts + sites).ravel(), values.ravel())
        return fields

    def _per_edge(self, *shape: int) -> np.ndarray:
        edges = self.problem.topology.edge_count
        return np.empty((self.problem.rows, edges, *shape), self.state.fields.dtype)


def _probabilities(fields: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Each state from its own exponential, so that the unlikely one keeps its digits."""
    out = np.empty((*fields.shape, 2), fields.dtype) if out is None else out
    with np.errstate(over="ignore", under="ignore"):
        out[..., 0] = 1 / (1 + np.exp(2 * fields))
        out[..., 1] = 1 / (1 + np.exp(-2 * fields))
    return out
