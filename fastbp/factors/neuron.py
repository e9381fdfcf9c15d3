"""A spin y that depends on others through their weighted sum, the field h = bias + Σ w_k x_k:

logistic:  P(y | x) = 1 / (1 + exp(−2 y h)),    threshold:  P(y | x) = [y h > 0] + [h = 0] / 2.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastbp import checks
from fastbp.factors.structure import Structure, Structured, flag

# Up to so many inputs BP sums over the table, and past it takes the field to be Gaussian.
EXACT_INPUTS = 12
# The most inputs for the methods that need the table.
TABLE_INPUTS = 22


class Neuron(Structured):
    """The last variable is a spin in the field of the others, so that its mean is tanh(field).

    Each variable has two states, of which the first counts as −1 and the second as +1.
    Numeric states must therefore rise.
    BP's messages are exact up to 12 inputs, and Gaussian past that.

    Parameters
    ----------
    weights : array
        One per input.
    bias : float
    threshold : bool
        The spin is the sign of the field instead, and either with equal chance where that is 0.

    Examples
    --------
    >>> np.exp(Neuron([1, 1], threshold=True).bind((2, 2, 2)).log_table()[..., 1])
    array([[0. , 0.5],
           [0.5, 1. ]])
    """

    conditional = True

    def __init__(self, weights: ArrayLike, bias: float = 0.0, *, threshold: bool = False) -> None:
        given = checks.real_array(bias, "bias")
        if (listed := checks.real_array(weights, "weights")).ndim != 1 or given.ndim:
            raise ValueError("Neuron takes a weight per input and one bias")
        self.weights = checks.owned(listed).astype(np.float64, copy=False)
        checks.value_range(self.weights, "weights")
        checks.value_range(given, "bias")
        self.bias, self.threshold = float(given), flag(threshold, "threshold")

    @staticmethod
    def require_rising(values: tuple[float, ...] | None) -> None:
        if values and values[0] > values[-1]:
            raise ValueError(
                f"a Neuron counts a variable's first state as −1 and its second as +1, so list "
                f"the states {list(values)} in rising order"
            )

    def bind(self, counts: tuple[int, ...]) -> WeightedSum:
        if len(counts) != len(self.weights) + 1:
            raise ValueError(
                f"Neuron was given {len(self.weights)} weights, so its scope is those inputs and "
                f"then the output, not {len(counts)} variables"
            )
        self.require_binary(counts)
        return WeightedSum(self.weights.copy(), self.bias, self.threshold)


@dataclass(frozen=True, eq=False)
class WeightedSum(Structure):
    weights: np.ndarray
    bias: float
    threshold: bool

    @property
    def counts(self) -> tuple[int, ...]:
        return (2,) * (len(self.weights) + 1)

    @property
    def size(self) -> int:
        return 2 << len(self.weights)

    @property
    def is_gaussian(self) -> bool:
        return len(self.weights) > EXACT_INPUTS

    @cached_property
    def strongest_field(self) -> float:
        return float(np.abs(self.weights).sum() + abs(self.bias))

    @property
    def tie(self) -> float:
        """A field this small is 0 but for rounding, in whatever order it was added up."""
        return 1e-13 * self.strongest_field * self.threshold

    @property
    def log_range(self) -> float:
        """No log weight but −inf is further below 0."""
        return float(np.logaddexp(0, 0 if self.threshold else 2 * self.strongest_field))

    def log_weight(self, states: np.ndarray) -> np.ndarray:
        spins = 2.0 * states - 1
        return self._log_chance(spins[..., -1] * (spins[..., :-1] @ self.weights + self.bias))

    def log_table(self) -> np.ndarray:
        if len(self.weights) > TABLE_INPUTS:
            raise MemoryError(
                f"this needs the table of a Neuron with {len(self.weights):,} inputs, and the "
                f"limit is {TABLE_INPUTS}. Use bp, whose messages need no table"
            )
        field = np.array(self.bias)
        for weight in self.weights:
            field = np.add.outer(field, [-weight, weight])
        return self._log_chance(np.multiply.outer(field, [-1, 1]))

    def _log_chance(self, agreement: np.ndarray) -> np.ndarray:
        if not self.threshold:
            with np.errstate(under="ignore"):
                return -np.logaddexp(0, -2 * agreement)
        return checks.log_of(np.heaviside(agreement * (np.abs(agreement) > self.tie), 0.5))
