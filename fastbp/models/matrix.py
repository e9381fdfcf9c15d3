"""Graphs given as a symmetric matrix of couplings, sparse or dense."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from fastbp import checks
from fastbp.models.edge_list import EdgeList
from fastbp.models.topology import Couplings


class MatrixEdges(EdgeList):
    """The non-zero entries above the diagonal, row by row."""

    may_repeat = False  # so a dense model builds its CSR arrays only when asked

    def __init__(self, n: int, edges: np.ndarray, given: Any) -> None:
        super().__init__((n,), edges)
        self.sparse_type = type(given) if sparse.issparse(given) else None

    def couplings(self, J: Any) -> Couplings:
        if not sparse.issparse(J) and (J := checks.real_array(J, "J")).ndim < 2:
            return super().couplings(J)
        matrix = square_matrix(J, "J")
        if matrix.shape[0] != self.size:
            raise ValueError(f"J must have shape {(self.size, self.size)}, not {matrix.shape}")
        edges, weights = upper_triangle(matrix)
        if not np.array_equal(edges, self.edges):
            own, given = (ends @ np.array([self.size, 1]) for ends in (self.edges, edges))
            if not np.isin(given, own).all():
                raise ValueError("J couples spins that this model does not; build a new Ising(J)")
            weights = np.bincount(np.searchsorted(own, given), weights, self.edge_count)
        return super().couplings(weights)

    def arrange(self, values: np.ndarray, loops: np.ndarray) -> Any:
        rows, columns = self.edges.T
        if self.sparse_type is None:
            dense = np.zeros((*values.shape[:-1], self.size, self.size), values.dtype)
            dense[..., rows, columns] = dense[..., columns, rows] = values
            return dense
        if values.ndim > 1:
            return [self.arrange(problem, loops) for problem in values]
        graph = self.graph
        arrays = values[graph.arcs >> 1], graph.indices.copy(), graph.indptr.copy()
        return self.sparse_type(sparse.csr_array(arrays, shape=(self.size, self.size)))


def square_matrix(given: Any, name: str) -> Any:
    """A checked float64 array, or a sparse CSR copy."""
    matrix = given if sparse.issparse(given) else checks.real_array(given, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    checks.require_size(matrix.shape[0], checks.MAX_SITES, name, "spins")
    checks.require_memory(24 * matrix.size, name)
    if not sparse.issparse(matrix):
        checks.value_range(matrix, name)
        return matrix.astype(np.float64, copy=False)
    matrix = sparse.csr_array(matrix, copy=True)
    checks.value_range(checks.real_array(matrix.data, name), f"{name}.data")
    matrix.check_format()
    return matrix.astype(np.float64, copy=False)


def upper_triangle(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The edges and couplings of a matrix, which must be symmetric with a zero diagonal."""
    if (diagonal := np.flatnonzero(matrix.diagonal())).size:
        raise ValueError(
            f"J must have a zero diagonal, but J[{diagonal[0]}, {diagonal[0]}] is not zero. "
            "Fields go in h; for an energy xᵀAx, use Ising.from_hamiltonian(A)"
        )
    if (matrix != matrix.T).sum():
        _require_nearly_symmetric(matrix)
        matrix = (matrix + matrix.T) / 2
    if sparse.issparse(matrix):
        matrix.sum_duplicates()
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        above = np.flatnonzero((matrix.indices > rows) & (matrix.data != 0))
        rows, columns, weights = rows[above], matrix.indices[above], matrix.data[above]
    else:
        above = np.flatnonzero(np.triu(matrix != 0))
        rows, columns = np.divmod(above, len(matrix))
        weights = matrix.take(above)
    checks.require_size(len(rows), checks.MAX_EDGES, "J", "edges")
    return np.stack([rows, columns], axis=1, dtype=np.int32), weights


def _require_nearly_symmetric(matrix: Any) -> None:
    rows, columns = matrix.nonzero()
    if (rows < columns).all() or (rows > columns).all():
        raise ValueError(
            "J is triangular, and libraries disagree on what that means. If J[i, j] is the "
            "whole coupling of i and j, pass J + J.T"
        )
    gap = abs(matrix - matrix.T)
    # Products such as W @ W.T differ from their transposes by rounding, in float32 too.
    if gap.max() > 1e-6 * abs(matrix).max():
        i, j = np.unravel_index(gap.argmax(), gap.shape)
        raise ValueError(
            f"J must be symmetric, but J[{i}, {j}] = {matrix[i, j]} and "
            f"J[{j}, {i}] = {matrix[j, i]}. To average them, pass (J + J.T) / 2"
        )
