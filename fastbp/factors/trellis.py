"""A factor as a sum over paths, which one pass forward and one back turn into all its messages:

f(x) = Σ_paths start(n₀) Π_k weight_k(n_k, x_k, n_{k+1}) final(n_K).
"""

from __future__ import annotations

import itertools
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastbp.factors.structure import Structure


class Step(NamedTuple):
    """The transitions that read one variable."""

    source: np.ndarray
    state: np.ndarray
    target: np.ndarray
    log_weight: np.ndarray

    @classmethod
    def of(cls, *columns: np.ndarray | float) -> Step:
        """From arrays that broadcast together. Transitions of weight zero are left out."""
        source, state, target, log_weight = np.broadcast_arrays(*columns)
        kept = log_weight > -np.inf
        return cls(source[kept], state[kept], target[kept], log_weight[kept])

    @classmethod
    def joined(cls, steps: list[Step]) -> Step:
        empty = cls(*np.empty((3, 0), np.int64), np.empty(0))  # type: ignore[call-arg]
        return cls(*map(np.concatenate, zip(empty, *steps, strict=True)))


@dataclass(frozen=True)
class Trellis:
    log_start: np.ndarray  # as long as the widest layer, like `log_final`
    moves: Step  # the distinct steps, end to end
    lengths: np.ndarray  # of those
    step_of: np.ndarray  # per variable
    log_final: np.ndarray

    @cached_property
    def steps(self) -> list[Step]:
        spans = itertools.pairwise([0, *np.cumsum(self.lengths).tolist()])
        return [Step(*(column[begin:end] for column in self.moves)) for begin, end in spans]

    def times(self, other: Trellis) -> Trellis:
        """The product of two functions, each with one step per variable."""
        own, theirs, width = self.moves, other.moves, len(other.log_start)
        keys = self._keys()
        order = np.argsort(others := other._keys(), kind="stable")
        first, last = (others.searchsorted(keys, side, order) for side in ("left", "right"))
        a = np.repeat(np.arange(len(keys)), last - first)
        b = order[np.arange(len(a)) + (last - np.cumsum(last - first))[a]]
        source = own.source[a] * width + theirs.source[b]
        target = own.target[a] * width + theirs.target[b]
        moves = Step(source, own.state[a], target, own.log_weight[a] + theirs.log_weight[b])
        lengths = np.bincount(keys[a] >> 32, minlength=len(self.lengths))
        start = np.add.outer(self.log_start, other.log_start).ravel()
        final = np.add.outer(self.log_final, other.log_final).ravel()
        return Trellis(start, moves, lengths, self.step_of, final)

    def _keys(self) -> np.ndarray:
        """Of each move's step and state."""
        steps = np.arange(len(self.lengths), dtype=np.int64)
        return np.repeat(steps << 32, self.lengths) + self.moves.state


class TrellisStructure(Structure):
    """A factor f, and the functions of it that mean field and the energy average."""

    @property
    def log_peak(self) -> float:
        """No log weight is above this."""
        return 0.0

    @property
    def has_zero(self) -> bool:
        """False only if no weight is zero."""
        return True

    @property
    @abstractmethod
    def exchangeable(self) -> int:
        """How many of the first variables `exchanged` can put in another order."""

    @abstractmethod
    def exchanged(self, order: np.ndarray) -> TrellisStructure:
        """The same factor on a scope whose k-th variable was at ``order[k]``."""

    @property
    @abstractmethod
    def log_range(self) -> float:
        """No log weight but −inf is further than this below `log_peak`."""

    @abstractmethod
    def weights(self) -> Trellis:
        """f / peak."""

    @abstractmethod
    def costs(self) -> Trellis:
        """log(peak / f) wherever f > 0, and finite elsewhere."""

    @abstractmethod
    def forbidden(self) -> Trellis:
        """1 where f = 0, and 0 elsewhere."""

    def weighted_costs(self) -> Trellis:
        return self.weights().times(self.costs())
