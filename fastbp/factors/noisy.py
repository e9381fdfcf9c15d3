"""Independent causes: each parent proposes a state of the child, which takes the highest.

With F(y) = Π_k P(cause k proposes at most y), and z = F(y − 1) / F(y),

    P(y | parents) = F(y) (1 − z),    −log P = −log F(y) + Σ_{n ≥ 1} zⁿ / n.

F and z are products over the parents, so each term has a mean that is quick to take.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import length_hint

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fastbp import checks
from fastbp.factors.structure import Structured
from fastbp.factors.trellis import Step, Trellis, TrellisStructure

# The series is summed octave by octave of n, each by a Gauss rule of so many points.
_POINTS = 8


class NoisyMax(Structured):
    """The last variable is the highest of the states that its causes propose.

    Parameters
    ----------
    tables : sequence of arrays
        One per parent, of shape (its states, the child's states): the distribution of the
        child if that parent were its only cause.
    leak : array, optional
        The distribution of the child without any parent. By default, its first state.
    """

    conditional = True

    def __init__(self, tables: Sequence[ArrayLike], leak: ArrayLike | None = None) -> None:
        if not np.iterable(tables):
            raise TypeError("tables must be a list with a table for each parent")
        checks.require_memory(16 * getattr(tables, "size", 0) + 200 * length_hint(tables), "tables")
        self.tables = [checks.distributions(t, f"tables[{k}]") for k, t in enumerate(tables)]
        self.leak = None if leak is None else checks.distributions(leak, "leak")

    def bind(self, counts: tuple[int, ...]) -> NoisyCauses:
        if len(counts) != len(self.tables) + 1:
            raise ValueError(
                f"{type(self).__name__} was given {len(self.tables)} parents, so its scope is "
                f"those and then the child, not {len(counts)} variables"
            )
        leak = np.eye(1, counts[-1])[0] if self.leak is None else self.leak
        shapes = [*((count, counts[-1]) for count in counts[:-1]), counts[-1:]]
        for k, (table, shape) in enumerate(zip([*self.tables, leak], shapes, strict=True)):
            if table.shape != shape:
                name = f"tables[{k}]" if k < len(self.tables) else "leak"
                raise ValueError(f"{name} must have the shape {shape}, not {table.shape}")
        return NoisyCauses(np.vstack([*self.tables, leak]), np.array(counts[:-1], int))


class NoisyOr(NoisyMax):
    """Each true parent makes the last variable true with its own probability, and so does `leak`.

    Examples
    --------
    >>> np.exp(NoisyOr([0.5, 0.8]).bind((2, 2, 2)).log_table()[..., 1]).round(3)
    array([[0. , 0.8],
           [0.5, 0.9]])
    """

    def __init__(self, probabilities: ArrayLike, leak: float = 0.0) -> None:
        given, own = checks.weights(probabilities, "probabilities"), checks.weights(leak, "leak")
        if given.ndim != 1 or own.ndim or np.append(given, own).max() > 1:
            raise ValueError("NoisyOr takes a probability per parent and one leak, each 0 to 1")
        tables = np.zeros((len(given), 2, 2))
        tables[:, 0, 0], tables[:, 1, 0], tables[:, 1, 1] = 1, 1 - given, given
        self.tables, self.leak = list(tables), np.array([1 - own, own])

    def bind(self, counts: tuple[int, ...]) -> NoisyCauses:
        self.require_binary(counts)
        return super().bind(counts)


@dataclass(frozen=True, eq=False)
class NoisyCauses(TrellisStructure):
    proposals: np.ndarray  # a distribution of the child per state of each parent, then the leak
    parents: np.ndarray  # their numbers of states

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return (*self.parents.tolist(), self.proposals.shape[1])

    def log_weight(self, states: np.ndarray) -> np.ndarray:
        rows, child = states[..., :-1] + (np.cumsum(self.parents) - self.parents), states[..., -1]
        log_f, log_z = (
            each[rows, child[..., None]].sum(axis=-1) + each[-1, child]
            for each in (self._log_at_most, self._log_ratio)
        )
        return log_f + checks.log_of(-np.expm1(log_z))

    def _log_table(self) -> np.ndarray:
        terms = np.stack([self._log_at_most, self._log_ratio], axis=1)
        sums = terms[-1]
        for first, end in itertools.pairwise(checks.offsets(self.parents).tolist()):
            sums = sums[..., None, :, :] + terms[first:end]
        return sums[..., 0, :] + checks.log_of(-np.expm1(sums[..., 1, :]))

    @property
    def log_range(self) -> float:
        least = np.where(self.proposals > 0, self.proposals, 1).min(axis=1)
        return float(-np.log(least).sum())

    @property
    def exchangeable(self) -> int:
        return len(self.parents)

    def exchanged(self, order: np.ndarray) -> NoisyCauses:
        rows = np.argsort(np.repeat(np.argsort(order), self.parents), kind="stable")
        return NoisyCauses(self.proposals[np.append(rows, -1)], self.parents[order])

    def weights(self) -> Trellis:
        """A node is the highest state proposed so far."""
        levels = np.arange(self.counts[-1])
        checks.require_memory(48 * len(self.proposals) * len(levels) ** 2, "this NoisyMax")
        so_far, proposed, logs = levels[:, None], levels, checks.log_of(self.proposals)
        stays = np.where(proposed == so_far, self._log_at_most[:, None], logs[:, None])
        log_weights = np.where(proposed < so_far, -np.inf, stays)
        return self._trellis(
            logs[-1], so_far, proposed, log_weights, Step.of(levels, levels, 0, 0.0)
        )

    def costs(self) -> Trellis:
        """Per state of the child: a node per power of z, and two that add up −log F."""
        gentlest = -self._log_ratio[self._log_ratio < 0].max(initial=-np.inf)
        powers, log_coefficients = _series(int(np.log2(1 + 40 / max(gentlest, 1e-290))) + 1)
        with np.errstate(over="ignore"):
            log_powers = self._log_ratio[..., None] * powers
        own = checks.log_of(np.where(np.isinf(self._log_at_most), 0, -self._log_at_most))
        nodes = np.arange(len(powers) + 2)
        before, after = nodes[-2:]
        weights = np.dstack([log_powers, np.zeros((*own.shape, 2)), own])
        start = np.column_stack([log_powers[-1] + log_coefficients, weights[-1][:, [-2, -1]]])
        sources, targets = np.append(nodes, before), np.append(nodes, after)
        return self._by_child(start, sources, targets, weights, np.delete(nodes, before))

    def forbidden(self) -> Trellis:
        """Per state of the child: no cause can reach it, one can, or one must pass it."""
        passes, reaches = np.isinf(self._log_at_most), self._log_ratio < 0
        outcomes = [~passes & ~reaches, ~passes & reaches, passes]
        weights = np.where(np.dstack([*outcomes, ~passes, passes, passes | ~passes]), 0, -np.inf)
        sources, targets = np.array([[0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]])
        return self._by_child(weights[-1, :, :3], sources, targets, weights, np.array([0, 2]))

    @cached_property
    def _log_at_most(self) -> np.ndarray:
        return np.minimum(checks.log_of(np.cumsum(self.proposals, axis=1)), 0)

    @cached_property
    def _log_ratio(self) -> np.ndarray:
        """Each cause's term of log z, from whichever of z and 1 − z has more digits."""
        at_most = np.cumsum(self.proposals, axis=1)
        below = np.column_stack([np.zeros(len(at_most)), at_most[:, :-1]])
        with np.errstate(divide="ignore", invalid="ignore"):
            share = self.proposals / at_most
            ratio = np.where(share < 0.5, np.log1p(-share), np.log(below / at_most))
        return np.where(at_most > 0, ratio, -np.inf)

    def _by_child(
        self,
        log_start: np.ndarray,
        sources: np.ndarray,
        targets: np.ndarray,
        log_weights: np.ndarray,
        counted: np.ndarray,
    ) -> Trellis:
        """A small trellis per state of the child, which picks the `counted` nodes of its own."""
        levels = np.arange(len(log_start))[:, None]
        base = levels * log_start.shape[1]
        child = Step.of(base + counted, levels, 0, 0.0)
        return self._trellis(log_start.ravel(), base + sources, base + targets, log_weights, child)

    def _trellis(
        self,
        log_start: np.ndarray,
        sources: np.ndarray,
        targets: np.ndarray,
        log_weights: np.ndarray,
        child: Step,
    ) -> Trellis:
        """`log_weights` has a matrix of moves for each row of `proposals`."""
        firsts, log_weights = checks.offsets(self.parents), log_weights[:-1]
        states = np.arange(firsts[-1]) - np.repeat(firsts[:-1], self.parents)
        causes = Step.of(sources, states[:, None, None], targets, log_weights)
        ends = checks.offsets((log_weights > -np.inf).sum(axis=(1, 2)))[firsts]
        lengths = np.append(ends[1:] - ends[:-1], [len(child.source)])
        final = np.where(np.arange(len(log_start)), -np.inf, 0)
        return Trellis(
            log_start, Step.joined([causes, child]), lengths, np.arange(len(lengths)), final
        )


@cache
def _series(octaves: int) -> tuple[np.ndarray, np.ndarray]:
    """Powers s and log weights w, with Σ w z^s ≈ Σ zⁿ / n over n < 2**octaves, for all z ≤ 1."""
    exact = np.arange(1.0, 2 * _POINTS)
    powers, weights = [exact], [1 / exact]
    order = np.arange(1.0, _POINTS)
    for octave in range(_POINTS.bit_length(), octaves):
        # The recurrence of the polynomials that are orthogonal on `count` evenly spaced points.
        count = 2.0**octave
        off_diagonal = order * np.sqrt((1 - (order / count) ** 2) / (4 * order**2 - 1)) / 2
        points, vectors = scipy.linalg.eigh_tridiagonal(np.zeros(_POINTS), off_diagonal)
        powers.append(count * (1.5 + points) - 0.5)
        weights.append(count * vectors[0] ** 2 / powers[-1])
    return np.concatenate(powers), np.log(np.concatenate(weights))
