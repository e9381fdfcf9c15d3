"""Plaquettes on a square lattice of spins, for the kernel in csrc/regions/plaquettes.hpp.

A pinned or masked spin is cut loose: its couplings become its neighbours' fields, and it stays
behind as a free spin, whose ln 2 is taken off again. So no belief is zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from fastbp.inference.gbp.sweeper import DoubleLoop
from fastbp.inference.ising.problem import Problem
from fastbp.inference.ising.solution import IsingSolution
from fastbp.inference.ising.state import State
from fastbp.kernels.regions import CELL_SHAPE, sweep_plaquettes
from fastbp.models.geometry import Geometry
from fastbp.models.lattice import BondBlock, Lattice

CELL, BANDS = CELL_SHAPE
# Past this 4|βJ| + |βh|, beliefs could leave the kernel's range.
STRONGEST = 30.0
# The spins at the top left, top right, bottom left and bottom right, in each of a cell's states.
SPINS = 2.0 * (np.arange(16) >> np.arange(4)[::-1, None] & 1) - 1
CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))
# Per axis of the lattice, the corners at the ends of a plaquette's near side and far side.
SIDES = (((0, 2), (1, 3)), ((0, 1), (2, 3)))
# Tangents that run ahead of the inner loop make waves across a cold lattice. A run whose residual
# stays this high for so long starts again, with tangents that move half as far.
WILD, PATIENCE, MOST_HALVINGS = 0.5, 12, 4
TOP, LEFT = slice(16, 20), slice(20, 24)


def suits(problem: Problem) -> bool:
    lattice = problem.topology
    if not isinstance(lattice, Lattice) or lattice.geometry.offsets != ((1, 0), (0, 1)):
        return False
    fields = np.abs(problem.scaled_field())
    strongest = 4 * problem.largest_coupling.max() + fields.max(initial=0, where=fields < np.inf)
    return min(lattice.shape) > 2 and strongest <= STRONGEST


@dataclass(frozen=True)
class Grid:
    """Moves arrays between the lattice's sites, its plaquettes, and their bands."""

    geometry: Geometry

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of the plaquettes."""
        return self.geometry.bond_shapes[0][0], self.geometry.bond_shapes[1][1]

    @cached_property
    def cells_shape(self) -> tuple[int, ...]:
        return -(-self.shape[0] // BANDS), self.shape[1], CELL, BANDS

    def at_corner(self, values: np.ndarray, corner: int) -> np.ndarray:
        moved = np.roll(values, np.negative(CORNERS[corner]), (0, 1))
        return moved[: self.shape[0], : self.shape[1]]

    def to_corner(self, values: np.ndarray, corner: int) -> np.ndarray:
        return np.roll(self.padded(values), CORNERS[corner], (0, 1))

    def padded(self, values: np.ndarray) -> np.ndarray:
        """With zeros, to the sites' shape."""
        out = np.zeros(self.geometry.shape)
        out[: len(values), : values.shape[1]] = values
        return out

    def shares(self, corners: Sequence[int]) -> np.ndarray:
        """Per site, 1 over the number of plaquettes that have it at one of these corners."""
        return 1 / np.maximum(sum(self.to_corner(np.ones(self.shape), c) for c in corners), 1)

    def banded(self, values: np.ndarray) -> np.ndarray:
        rows, columns = self.cells_shape[:2]
        out = np.zeros((BANDS * rows, columns))
        out[: len(values)] = values
        return out.reshape(BANDS, rows, columns).transpose(1, 2, 0)

    def unbanded(self, values: np.ndarray) -> np.ndarray:
        return values.transpose(2, 0, 1).reshape(-1, self.shape[1])[: self.shape[0]]


@dataclass(eq=False)
class Plaquettes(DoubleLoop):
    grid: Grid
    state: np.ndarray
    pinned: np.ndarray  # per site: ±1, or 0
    all_down: float  # the log weight where every free spin is −1
    restart: Callable[[], Plaquettes]
    halvings: int = 0  # of the way that a tangent moves
    wild: int = 0  # iterations in a row

    @classmethod
    def start(cls, problem: Problem, row: int, lean: np.ndarray | None) -> Plaquettes:
        """`lean` holds the fields of a product of marginals to start from."""
        lattice = problem.topology
        assert isinstance(lattice, Lattice)
        grid = Grid(lattice.geometry)
        field = (problem.field[row % len(problem.field)] * problem.scale[row]).reshape(
            lattice.shape
        )
        pinned = np.where(np.isinf(field), np.sign(field), 0).astype(np.int8)
        free = pinned == 0
        if lattice.mask is not None:
            free &= lattice.mask.reshape(lattice.shape)
        field, bonds, constant = np.where(free, field, 0.0), [], float(problem.constant[row])
        for axis, shape in enumerate(lattice.geometry.bond_shapes):
            bond = grid.padded(np.broadcast_to(problem.couplings.arrays[axis], shape))
            bond *= problem.beta[row]
            if not free.all():
                after = np.roll(pinned, -1, axis)
                constant += float((bond * pinned * after).sum())
                field += free * (bond * after + np.roll(bond * pinned, 1, axis))
                bond *= free & np.roll(free, -1, axis)
            bonds.append(bond)
        constant -= math.log(2) * np.count_nonzero(~free)
        constant += float(sum(bond.sum() for bond in bonds) - field.sum())
        again = partial(cls.start, problem, row, lean)
        lean = np.zeros(()) if lean is None else lean.reshape(lattice.shape).clip(-5, 5) * free
        return cls(grid, _first_cells(grid, field, bonds, lean), pinned, constant, again)

    def iterate(self, passes: int, cautious: bool) -> float:
        rows, wraps = self.grid.shape[0], self.grid.geometry.periodic
        residual = max(
            sweep_plaquettes(self.state, rows, wraps, -1 if turn else self.halvings)
            for turn in range(passes)
        )
        self.wild = self.wild + 1 if residual > WILD else 0
        if self.wild > PATIENCE << self.halvings and self.halvings < MOST_HALVINGS:
            self.state[:] = self.restart().state
            self.halvings, self.wild = self.halvings + 1, 0
        return residual

    def extrapolate(self, mark: np.ndarray, factor: float) -> None:
        for row, before in zip(self.state, mark, strict=True):
            np.log(np.divide(row, before, out=before), out=before)
        factor /= max(1, factor * mark.max(), -0.1 * factor * mark.min())
        for row, way in zip(self.state, mark, strict=True):
            row *= np.exp(np.multiply(way, factor, out=way), out=way)
            row[:, :16] /= row[:, :16].sum(axis=1, keepdims=True)

    def snapshot(self) -> Plaquettes:
        return replace(self, state=self.state.copy())

    def fields(self) -> np.ndarray:
        down, up = (self._averaged(range(4), states) for states in (SPINS < 0, SPINS > 0))
        return np.where(self.pinned, np.copysign(np.inf, self.pinned), np.log(up / down) / 2)

    def pairs(self, axis: int) -> np.ndarray:
        """The four beliefs of the bond along this axis from each site."""
        first, second = map(list, zip(*SIDES[axis], strict=True))
        chosen = ((SPINS[first] == a) & (SPINS[second] == b) for a, b in SPINS[2:, :4].T)
        tables = np.array([self._averaged(first, states) for states in chosen])
        if self.pinned.any():
            spins = SPINS[2:, :4, None, None]
            tables *= (1 + spins[0] * self.pinned) * (1 + spins[1] * np.roll(self.pinned, -1, axis))
        return tables

    def log_z(self) -> float:
        """constant + Σ_sides [−S − E log λ] + Σ_sites S, over those within the lattice."""
        wraps_down, wraps_across = self.grid.geometry.periodic
        # The constant is what the beliefs and multipliers leave of any one state's log weight.
        total = self.all_down - float(np.log(self.grid.unbanded(self.state[:, :, 0])).sum())
        rows, columns = slice(not wraps_down, None), slice(not wraps_across, None)
        for first, end, inner in ((TOP.start, 1, np.s_[rows]), (LEFT.start, 2, np.s_[:, columns])):
            for state, (a, b) in enumerate(SPINS[2:, :4].T):
                belief = self._sum((SPINS[0] == a) & (SPINS[end] == b))[inner]
                multiplier = self.grid.unbanded(self.state[:, :, first + state])[inner]
                total += float((belief * np.log(belief / multiplier)).sum())
                total += 0 if state else float(np.log(multiplier).sum())
        return total + sum(
            scipy.special.entr(self._sum(SPINS[0] == a)[rows, columns]).sum() for a in (-1, 1)
        )

    def _sum(self, states: np.ndarray) -> np.ndarray:
        return self.grid.unbanded(states.astype(float) @ self.state[:, :, :16])

    def _averaged(self, corners: Sequence[int], states: np.ndarray) -> np.ndarray:
        """Per site, the mean belief in the chosen states of the plaquettes with it at a corner."""
        grid, sums = self.grid, states.astype(float) @ self.state[:, :, :16]
        parts = (grid.to_corner(grid.unbanded(sums[:, :, k]), c) for k, c in enumerate(corners))
        return sum(parts) * grid.shares(corners)


def _first_cells(
    grid: Grid, field: np.ndarray, bonds: list[np.ndarray], lean: np.ndarray
) -> np.ndarray:
    """Each term is shared among the plaquettes that hold it."""
    weights = np.zeros((*grid.cells_shape[:2], 12, BANDS))
    features = np.zeros((CELL, 12))
    if lean.ndim:
        # A shared side's multiplier is the product of its ends' marginals, less a site's on top.
        wraps_down, wraps_across = grid.geometry.periodic
        rows, columns = np.ogrid[: grid.shape[0], : grid.shape[1]]
        top, left = (rows > 0) | wraps_down, (columns > 0) | wraps_across
        ends = ((0, top & ~left, TOP), (1, top, TOP), (0, left, LEFT), (2, left, LEFT))
        for k, (corner, shared, side) in enumerate(ends):
            part = grid.at_corner(lean, corner) * shared
            weights[:, :, 8 + k], features[side, 8 + k] = grid.banded(part), SPINS[2 + k % 2, :4]
            field = field + grid.to_corner(part, corner)
    field = field * grid.shares(range(4))
    for corner in range(4):
        weights[:, :, corner] = grid.banded(grid.at_corner(field, corner))
        features[:16, corner] = SPINS[corner]
    for axis, sides in enumerate(SIDES):
        bond = bonds[axis] * grid.shares([first for first, _ in sides])
        for k, (first, second) in enumerate(sides, 4 + 2 * axis):
            weights[:, :, k] = grid.banded(grid.at_corner(bond, first))
            features[:16, k] = SPINS[first] * SPINS[second]
    cells = features @ weights
    del weights
    sums = np.exp(cells, out=cells)[:, :, :16].sum(axis=2)
    cells[:, :, :16] /= sums[:, :, None]
    return cells


class PlaquetteSolution(IsingSolution):
    rows: Sequence[Plaquettes]

    def __init__(self, problem: Problem, rows: Sequence[Plaquettes]) -> None:
        vars(self).update(method="gbp", problem=problem, rows=rows)

    @cached_property
    def state(self) -> State:
        """On first use, so that a callback pays only for what it reads."""
        return State(np.array([row.fields().ravel() for row in self.rows]))

    def log_z(self) -> np.ndarray:
        return np.array([row.log_z() for row in self.rows])

    def bound(self, converged: bool) -> str | None:
        return None

    def factor_marginals(self) -> np.ndarray:
        problem, axis, tables = self.problem, -1, self._per_edge(4)
        for block in problem.blocks():
            assert isinstance(block, BondBlock)
            if axis != block.offset:
                axis = block.offset
                pairs = np.stack([row.pairs(axis).reshape(4, -1).T for row in self.rows])
            tables[:, block.span] = pairs.take(block.first, axis=1)
        return tables.reshape(len(tables), -1, 2, 2)[0 if self.batch is None else slice(None)]

    def correlations(self) -> Any:
        return self.model._correlations(self.factor_marginals())

    def energy(self) -> np.ndarray:
        problem, field = self.problem, self.problem.scaled_field()
        products = self.factor_marginals() @ [-1, 1] @ [-1, 1]
        own = (np.where(np.isinf(field), 0, field) * np.tanh(self.state.fields)).sum(axis=1)
        return -(problem.constant + own + problem.beta * (products @ self.model.J))
