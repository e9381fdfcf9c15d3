"""What a model keeps of a structured factor: its rule as arrays, fitted to a scope."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from fastbp import checks


class Structure(ABC):
    """A factor on variables with `counts` states. Subclasses are frozen dataclasses of arrays."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    @abstractmethod
    def counts(self) -> tuple[int, ...]: ...

    @abstractmethod
    def log_weight(self, states: np.ndarray) -> np.ndarray:
        """At positions of shape (..., arity)."""

    @property
    def key(self) -> Hashable:
        """Equal for equal factors."""
        return type(self), *(_hashable(getattr(self, name)) for name in self.__dataclass_fields__)

    @property
    def size(self) -> int:
        """The entries that its table would have."""
        return math.prod(self.counts)

    def log_table(self) -> np.ndarray:
        arity = len(self.counts)
        checks.require_size(arity, checks.MAX_TABLE_AXES, "a structured factor's table", "axes")
        checks.require_memory(8 * (arity + 4) * self.size, "a structured factor's table")
        return self.log_weight(np.moveaxis(np.indices(self.counts, np.int32), 0, -1))


class Structured(ABC):
    """What users give in place of a table."""

    # Whether the weights are a distribution of the last variable, given the others.
    conditional = False

    @abstractmethod
    def bind(self, counts: tuple[int, ...]) -> Structure:
        """The factor on variables with so many states. Raises ValueError if they do not suit it."""

    def require_binary(self, counts: tuple[int, ...]) -> None:
        if not counts or set(counts) != {2}:
            found = f"one has {next(q for q in counts if q != 2)}" if counts else "there is none"
            raise ValueError(f"{type(self).__name__} needs variables of two states, but {found}")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype.char, value.shape, value.tobytes()
    return tuple(map(_hashable, value)) if isinstance(value, tuple) else value
