"""Hard constraints on two-state variables, whose first state is false."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastbp.factors.automaton import Automaton
from fastbp.factors.structure import Structured, flag

_XOR = np.array([[0, 1], [1, 0]], np.int32)
_ONLY_ZERO = np.array([0, -np.inf])


@dataclass(frozen=True)
class Parity(Structured):
    """An even number of the variables are true, or with `odd` an odd number.

    Examples
    --------
    >>> np.exp(Parity().bind((2, 2)).log_table())
    array([[1., 0.],
           [0., 1.]])
    """

    odd: bool = False
    conditional = True

    def __post_init__(self) -> None:
        flag(self.odd, "odd")

    def bind(self, counts: tuple[int, ...]) -> Automaton:
        self.require_binary(counts)
        final = _ONLY_ZERO[::-1] if self.odd else _ONLY_ZERO
        return Automaton((_XOR,), np.zeros(len(counts), int), final)


@dataclass(frozen=True)
class Or(Structured):
    """The last variable is true exactly if any of the others is."""

    conditional = True

    def bind(self, counts: tuple[int, ...]) -> Automaton:
        self.require_binary(counts)
        return _gate(len(counts), deciding_state=1)


@dataclass(frozen=True)
class And(Structured):
    """The last variable is true exactly if all the others are."""

    conditional = True

    def bind(self, counts: tuple[int, ...]) -> Automaton:
        self.require_binary(counts)
        return _gate(len(counts), deciding_state=0)


def _gate(arity: int, deciding_state: int) -> Automaton:
    """Node 1 has seen an input in the deciding state, which the output must then be in."""
    decides = np.arange(2) == deciding_state
    seen = np.arange(2, dtype=np.int32)[:, None]
    step_of = (np.arange(arity) == arity - 1).astype(int)
    return Automaton((seen | decides, seen ^ decides), step_of, _ONLY_ZERO)
