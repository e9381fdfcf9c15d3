"""The Ising model:  p(x) ∝ exp(β (Σ_{i<j} J_ij x_i x_j + Σ_i h_i x_i)),  x_i = ±1."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastbp import checks
from fastbp.gpu import Resident
from fastbp.models import foreign
from fastbp.models.domains import Domains, States
from fastbp.models.edge_list import EdgeList
from fastbp.models.factor_graph import FactorGraph
from fastbp.models.fields import checked_field
from fastbp.models.graph import Graph
from fastbp.models.lattice import make_lattice
from fastbp.models.matrix import MatrixEdges, square_matrix, upper_triangle
from fastbp.models.pairwise import Pairwise
from fastbp.models.topology import Couplings, Topology
from fastbp.models.variables import Variables


class Ising:
    """Spins of ±1 with pairwise couplings and fields. A positive `J` is ferromagnetic.

    Parameters
    ----------
    J : (n, n) array or SciPy sparse matrix
        Symmetric, with a zero diagonal.
    h : float or array
        The fields. ±inf pins a spin. A leading axis makes a batch of problems. An array on a
        GPU stays there, for ``device="cuda"``.
    beta : float or 1-D array
        The inverse temperature. A vector makes a batch of problems.

    Attributes
    ----------
    values : (float, float)
        What a variable's two states are called: (-1, 1), or (0, 1) in a binary model.
    batch : int or None
        How many problems the model holds, if it is a batch.

    Examples
    --------
    >>> model = Ising([[0, 1], [1, 0]], h=[0.5, 0])
    >>> model.log_weight([1, 1])
    1.5
    """

    batch: int | None
    _resident_field: Resident | None = None

    def __init__(self, J: Any, h: ArrayLike = 0, *, beta: ArrayLike = 1) -> None:
        matrix = square_matrix(J, "J")
        edges, weights = upper_triangle(matrix)
        self._build(MatrixEdges(matrix.shape[0], edges, J), weights, h, beta)

    @classmethod
    def from_edges(
        cls, n: int, edges: ArrayLike, J: ArrayLike, h: ArrayLike = 0, *, beta: ArrayLike = 1
    ) -> Ising:
        """A model of `n` spins on the (m, 2) `edges`, with `J` a number or one per edge.

        Repeated edges add up, in either direction.

        Examples
        --------
        >>> Ising.from_edges(3, [(0, 1), (1, 2), (1, 0)], [1.0, 2.0, 0.5]).J
        array([1.5, 2. ])
        """
        return cls.__new__(cls)._build(EdgeList.from_user(n, edges), J, h, beta)

    @classmethod
    def grid(
        cls,
        shape: Any,
        J: Any,
        h: ArrayLike = 0,
        *,
        periodic: Any = False,
        offsets: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        beta: ArrayLike = 1,
    ) -> Ising:
        """A model on a lattice of one to three axes.

        Parameters
        ----------
        J : float, or a float or array per axis
            ``J[a][i]`` couples site `i` to its successor along axis `a`, so that axis is one
            shorter unless it is periodic.
        periodic : bool, or one per axis
        offsets : sequence of steps, optional
            Neighbours in place of the axes, one of each ± pair. `J` then goes by offset.
        mask : bool array, optional
            False where a site does not exist.

        Examples
        --------
        >>> Ising.grid((3, 4), 0.3, offsets=[(0, 1), (1, 0), (1, 1), (1, -1)])
        Ising(shape=(3, 4), edges=29)
        """
        return cls.__new__(cls)._build(make_lattice(shape, periodic, offsets, mask), J, h, beta)

    @classmethod
    def from_hamiltonian(cls, A: Any, beta: ArrayLike = 1) -> Ising:
        """The model p(x) ∝ exp(−(β/2) xᵀAx), for any square matrix `A`.

        Examples
        --------
        >>> Ising.from_hamiltonian([[1, 2], [2, 1]]).log_weight([1, -1])
        1.0
        """
        matrix = square_matrix(A, "A")
        diagonal = matrix.diagonal()
        own = sparse.diags_array(diagonal) if sparse.issparse(matrix) else np.diag(diagonal)
        couplings = own - (matrix + matrix.T) / 2
        model = cls(type(A)(couplings) if sparse.issparse(A) else couplings, beta=beta)
        model._offset = -float(diagonal.sum()) / 2
        return model

    @classmethod
    def from_bqm(cls, bqm: Any, beta: ArrayLike = 1) -> Ising:
        """The model p(x) ∝ exp(−β bqm.energy(x)) of a dimod binary quadratic model.

        Labels are kept. A BINARY model takes and gives 0 and 1, while its `J` and `h` are
        those of the equal model on spins.
        """
        topology, J, h, labels, offset = foreign.of_bqm(bqm)
        model = cls.__new__(cls)._build(topology, J, h, beta, labels)
        model._offset = float(offset)
        model.values = (min(bqm.vartype.value), 1)
        return model

    @classmethod
    def from_networkx(
        cls, graph: Any, J: Any = "weight", h: Any = "h", *, beta: ArrayLike = 1
    ) -> Ising:
        """A model on a NetworkX graph, whose nodes become the labels.

        `J` names an edge attribute (1 where absent) and `h` a node attribute (0 where absent).
        Either may instead be a number, or an array in the graph's order.
        """
        topology, J, h, labels, _ = foreign.of_networkx(graph, J, h)
        return cls.__new__(cls)._build(topology, J, h, beta, labels)

    def replace(
        self, *, J: Any = None, h: ArrayLike | None = None, beta: ArrayLike | None = None
    ) -> Ising:
        """A new model on the same graph, which reuses its layout.

        `J` is given as when the model was built, or as an array in the order of `edges`.

        Examples
        --------
        >>> Ising.grid((4, 4), 0.3).replace(beta=[0.5, 1, 2])
        Ising(shape=(4, 4), edges=24, batch=3)
        """
        model = copy.copy(self)
        if isinstance(J, np.ndarray) and J.shape == (self._topology.edge_count,):
            model._couplings = self._topology.from_per_edge(J, self._couplings.constant)
        elif J is not None:
            model._couplings = self._topology.couplings(J)
        if h is not None:
            model._set_field(h)
        model._set_beta(self._beta if beta is None else beta)
        return model

    @property
    def shape(self) -> tuple[int, ...]:
        return self._topology.shape

    @property
    def edges(self) -> np.ndarray:
        """The (m, 2) flat indices of each edge's ends. No edge stands twice."""
        return checks.read_only(self._topology.edges)

    @property
    def J(self) -> np.ndarray:
        """The coupling of each of `edges`."""
        return checks.read_only(self._topology.per_edge(self._couplings))

    @property
    def h(self) -> np.ndarray:
        """The fields, in the model's shape."""
        return np.broadcast_to(self._field, self._field.shape or self.shape)

    @property
    def beta(self) -> Any:
        return checks.read_only(self._beta.view()) if self._beta.ndim else float(self._beta)

    @property
    def graph(self) -> Graph:
        """The CSR arrays, over flat indices. A lattice builds them on first use."""
        return self._topology.graph

    def neighbors(self, variable: Any) -> list[Any]:
        """The variables that share an edge with this one."""
        sites = self._topology.neighbours(self.variables.site(variable))
        return [self.variables.name(site) for site in sites]

    def log_weight(self, x: ArrayLike) -> Any:
        """The log of the unnormalised probability of states `x`, of shape (..., *shape).

        A batch's axis broadcasts against the last of the leading axes of `x`.
        """
        states = checks.real_array(x, "x")
        if states.shape[-len(self.shape) :] != self.shape:
            raise ValueError(f"x must end in the model's shape {self.shape}, not {states.shape}")
        checks.require_memory(32 * states.size, "the log weight of x")
        topology = self._topology
        states = states.reshape(*states.shape[: -len(self.shape)], topology.size)
        exists = True if topology.mask is None else topology.mask
        if (exists & (states != self.values[0]) & (states != self.values[1])).any():
            raise ValueError(f"x must hold only {self.values[0]} and {self.values[1]}")
        spins = (2 * (states == self.values[1]).view(np.int8) - 1) * exists

        field = self.h.reshape(*self.h.shape[: -len(self.shape)], topology.size)
        pinned = np.isinf(field)
        total = (spins * np.where(pinned, 0, field)).sum(axis=-1) + self._constant
        for block in topology.blocks():
            pairs = spins.take(block.first, axis=-1) * spins.take(block.second, axis=-1)
            total = total + np.einsum("...e,e", pairs, block.pick(self._couplings))
        forbidden = (pinned & ((field > 0) != (spins > 0))).any(axis=-1)
        result = np.where(forbidden, -np.inf, self._beta * total)
        return result if result.ndim else float(result)

    def to_factor_graph(self) -> FactorGraph:
        """With a factor per edge and then one per spin. Variables keep their names and values."""
        if self.batch is not None:
            raise ValueError(f"a factor graph holds one problem, not a batch of {self.batch}")
        return next(self._as_pairwise()).to_factor_graph()

    def __repr__(self) -> str:
        batch = "" if self.batch is None else f", batch={self.batch}"
        return f"Ising(shape={self.shape}, edges={self._topology.edge_count}{batch})"

    @cached_property
    def _field(self) -> np.ndarray:
        """`_set_field` sets it, unless the fields are on a GPU."""
        assert self._resident_field
        return self._resident_field.on_host

    @property
    def _constant(self) -> float:
        """What every state adds to the log weight, before β."""
        return self._offset + self._couplings.constant

    def _as_pairwise(self) -> Iterator[Pairwise]:
        """The same model in tables: one for each β."""
        fields = self.h.astype(np.float64)
        for row, beta in enumerate(self._beta.ravel().tolist()):
            field = fields[row] if self._beta.ndim and fields.shape != self.shape else fields
            signed = field[..., None] * [-1, 1]
            unary = np.multiply(beta, signed, out=np.minimum(signed, 0), where=np.isfinite(signed))
            tables = np.multiply.outer(beta * self.J, [[1, -1], [-1, 1]])
            model = Pairwise.__new__(Pairwise)
            model._build(self._topology, self.edges, unary, tables, self.variables.labels)
            model._domains = Domains.alike(self._topology.size, States.from_user(self.values))
            model._constant = beta * self._constant
            yield model

    def _correlations(self, tables: np.ndarray) -> Any:
        """From the edges' marginals (..., edges, 2, 2), laid out like `J`."""
        squares = np.ones((*tables.shape[:-3], self._topology.size))  # for self-loops
        return self._topology.arrange(tables @ self.values @ self.values, squares)

    def _build(
        self,
        topology: Topology,
        J: Any,
        h: ArrayLike,
        beta: ArrayLike,
        labels: tuple[Hashable, ...] | None = None,
    ) -> Ising:
        self._topology = topology
        self._couplings: Couplings = topology.couplings(J)
        self._offset = 0.0
        self.variables = Variables(topology, labels)
        self.values: tuple[int, int] = (-1, 1)
        self._set_field(h)
        self._set_beta(beta)
        return self

    def _set_field(self, h: ArrayLike) -> None:
        field, self._largest_field = checked_field(h, self._topology)
        if isinstance(field, Resident):
            self._resident_field = field
            vars(self).pop("_field", None)
        else:
            self._resident_field, self._field = None, field

    def _set_beta(self, beta: ArrayLike) -> None:
        given = checks.real_array(beta, "beta")
        if given.ndim > 1 or not given.size:
            raise ValueError(f"beta must be a number or a vector, not of shape {given.shape}")
        checks.require_memory(8 * given.size, "beta")
        self._beta = given.astype(np.float64)
        checks.value_range(self._beta, "beta")
        shape = (self._resident_field or self._field).shape
        self.batch = shape[0] if len(shape) > len(self.shape) else None
        if self._beta.ndim:
            if self.batch not in (None, len(self._beta)):
                raise ValueError(f"beta has {len(self._beta)} problems, but h has {self.batch}")
            self.batch = len(self._beta)
