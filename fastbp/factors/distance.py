"""Pairwise factors whose log weight is −weight × cost(|a − b|), for states at positions a and b."""

from __future__ import annotations

import math
import numbers
import reprlib
import sys
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbp.factors.structure import Structure, Structured


@dataclass(frozen=True, eq=False)
class Distance(Structure):
    """At weight 1. A model keeps each factor's weight beside it, as its strength."""

    costs: np.ndarray  # by distance
    sides: np.ndarray  # the states of the two ends
    per_factor: bool = False  # whether each factor was given a weight of its own, for `fit`

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(self.sides.tolist())

    def log_weight(self, states: np.ndarray) -> np.ndarray:
        return 0.0 - self.costs[np.abs(states[..., 0] - states[..., 1])]

    @property
    def reach(self) -> int:
        """The distance from which on the cost stays the same."""
        return int(np.flatnonzero(self.costs != self.costs[-1]).max(initial=-1)) + 1

    @property
    def is_linear(self) -> bool:
        """Whether the cost rises in equal steps from 0 until just before `reach`."""
        rising = self.costs[: self.reach]
        return len(rising) > 1 and np.array_equal(rising, rising[1] * np.arange(len(rising)))


@dataclass(frozen=True, eq=False, repr=False)
class DistanceCost(Structured):
    weight: Any

    @abstractmethod
    def cost(self, distance: np.ndarray) -> np.ndarray: ...

    def bind(self, counts: tuple[int, ...]) -> Distance:
        if len(counts) != 2:
            raise ValueError(f"{type(self).__name__} joins two variables, not {len(counts)}")
        costs = self.cost(np.arange(max(counts), dtype=float))
        return Distance(costs, np.array(counts), np.iterable(self.weight))


@dataclass(frozen=True, eq=False, repr=False)
class Potts(DistanceCost):
    """A log potential of −weight where two states differ. `weight` is a number or one per edge.

    Examples
    --------
    >>> import fastbp
    >>> fastbp.Pairwise([(0, 1)], np.zeros((2, 3)), Potts(1.5)).log_weight([0, 2])
    -1.5
    """

    def cost(self, distance: np.ndarray) -> np.ndarray:
        return np.minimum(distance, 1)


@dataclass(frozen=True, eq=False, repr=False)
class _Truncated(DistanceCost):
    cap: float

    def __post_init__(self) -> None:
        if not isinstance(self.cap, numbers.Real) or not self.cap >= 0:
            raise ValueError(f"cap must be one number, 0 or more, not {reprlib.repr(self.cap)}")
        if isinstance(self.cap, int) and self.cap > sys.float_info.max:
            object.__setattr__(self, "cap", math.inf)


@dataclass(frozen=True, eq=False, repr=False)
class TruncatedLinear(_Truncated):
    """A log potential of −weight × min(|a − b|, cap). `weight` is a number or one per edge.

    Examples
    --------
    >>> import fastbp
    >>> fastbp.Pairwise([(0, 1)], np.zeros((2, 9)), TruncatedLinear(0.5, 3)).log_weight([0, 8])
    -1.5
    """

    def cost(self, distance: np.ndarray) -> np.ndarray:
        return np.minimum(distance, float(self.cap))


@dataclass(frozen=True, eq=False, repr=False)
class TruncatedQuadratic(_Truncated):
    """A log potential of −weight × min((a − b)², cap). `weight` is a number or one per edge.

    Examples
    --------
    >>> import fastbp
    >>> fastbp.Pairwise([(0, 1)], np.zeros((2, 9)), TruncatedQuadratic(0.5, 9)).log_weight([0, 2])
    -2.0
    """

    def cost(self, distance: np.ndarray) -> np.ndarray:
        return np.minimum(distance**2, float(self.cap))
