"""Graphs given as a list of edges."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbp import checks
from fastbp.models.topology import BLOCK_EDGES, Couplings, EdgeBlock, Topology


class EdgeList(Topology):
    """Edges in the order given. Repeats merge into the first, and self-loops drop out."""

    may_repeat = True

    def __init__(
        self, shape: tuple[int, ...], given: np.ndarray, mask: np.ndarray | None = None
    ) -> None:
        super().__init__(shape, mask)
        checks.require_memory(40 * len(given) + 8 * self.size, "the model's graph")
        self.given_count = self.edge_count = len(given)
        self.edges = checks.read_only(given)
        self.merged_into: np.ndarray | None = None  # per given edge; -1 for a self-loop
        self.loop_sites = np.empty(0, np.intp)
        if self.may_repeat and self.graph.has_repeats:
            self._merge(given)

    @classmethod
    def from_user(cls, n: int, edges: ArrayLike) -> EdgeList:
        n = checks.integer(n, "n", 1)
        checks.require_size(n, checks.MAX_SITES, "n", "spins")
        ends = checked_edges(n, edges, "h")
        topology = cls((n,), ends)
        if topology.merged_into is not None:
            along = ends[:, 0] == topology.edges[topology.merged_into, 0]
            against = np.zeros(topology.edge_count, bool)
            against[topology.merged_into[~along]] = True
            if against.all():
                raise ValueError(
                    "edges lists every edge in both directions, which would double each coupling. "
                    "Keep one of each: keep = edges[:, 0] < edges[:, 1]; edges[keep], J[keep]"
                )
        return topology

    def _merge(self, given: np.ndarray) -> None:
        # Among a site's neighbours, an edge's repeats come right after it.
        graph, first = self.graph, np.arange(len(given))
        is_repeat = np.zeros(len(graph.indices) + 1, bool)
        is_repeat[1:-1] = graph.indices[1:] == graph.indices[:-1]
        is_repeat[graph.indptr] = False
        repeats = np.flatnonzero(is_repeat)
        leaders = np.maximum.accumulate(np.where(is_repeat[repeats - 1], 0, repeats - 1))
        first[graph.arcs[repeats] >> 1] = graph.arcs[leaders] >> 1
        is_loop = given[:, 0] == given[:, 1]
        kept = (first == np.arange(len(given))) & ~is_loop
        self.merged_into = np.where(is_loop, -1, np.cumsum(kept, dtype=np.int64)[first] - 1)
        self.loop_sites = given[is_loop, 0]
        self.edges = checks.read_only(given.compress(kept, axis=0))
        self.edge_count = len(self.edges)
        del self.graph

    @cached_property
    def max_degree(self) -> int:  # type: ignore[override]
        if "graph" in vars(self):
            return int(np.diff(self.graph.indptr).max())
        return int(np.bincount(self.edges.ravel(), minlength=1).max())

    def couplings(self, J: Any) -> Couplings:
        values = checks.real_array(J, "J")
        if values.shape not in ((), (self.given_count,)):
            raise ValueError(
                f"J must be a number or one per edge, of shape ({self.given_count},), "
                f"not {values.shape}"
            )
        values = checks.owned(values)
        low, high = checks.value_range(values, "J")
        if self.merged_into is None:
            return Couplings((values,), low, high)
        weights = np.broadcast_to(values, self.given_count)
        sums = np.bincount(self.merged_into + 1, weights, self.edge_count + 1)
        return Couplings((sums[1:],), *checks.value_range(sums[1:], "J"), float(sums[0]))

    def arrange(self, values: np.ndarray, loops: np.ndarray) -> Any:
        if self.merged_into is None:
            return values
        given = np.empty((*values.shape[:-1], self.given_count), values.dtype)
        proper = self.merged_into >= 0
        given[..., proper] = values[..., self.merged_into[proper]]
        given[..., ~proper] = loops[..., self.loop_sites]
        return given

    def blocks(self, size: int = BLOCK_EDGES) -> Iterator[EdgeBlock]:
        for start in range(0, self.edge_count, size):
            span = slice(start, min(start + size, self.edge_count))
            yield EdgeBlock(span, self.edges[span])


def checked_edges(n: int, edges: ArrayLike, own_terms: str) -> np.ndarray:
    """A copy. `own_terms` is the argument that takes a term on one variable."""
    ends = checks.real_array(edges, "edges")
    if ends.size == 0:
        return np.empty((0, 2), np.int32)
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(f"edges must have shape (m, 2), not {ends.shape}")
    checks.require_size(len(ends), checks.MAX_EDGES, "edges", "edges")
    checks.require_memory(40 * len(ends), "the model's graph")

    def refuse(bad: np.ndarray, reason: str) -> None:
        if bad.any():
            row = int(np.nonzero(bad)[0][0])
            raise ValueError(f"edges[{row}] is {tuple(ends[row].tolist())}: {reason}")

    if ends.dtype.kind == "f":
        refuse(ends != np.floor(ends), "indices must be whole numbers")
    if ends.min() < 0 or ends.max() >= n:
        refuse(
            (ends < 0) | (ends >= n), f"out of range for n = {n}, where indices are 0 to {n - 1}"
        )
    refuse(ends[:, 0] == ends[:, 1], f"a variable cannot be coupled to itself; use {own_terms}")
    return np.array(ends, np.int32, order="C")
