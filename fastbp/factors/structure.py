"""What a model keeps of a structured factor: its rule as arrays, fitted to a scope."""

from __future__ import annotations

import math
import reprlib
from abc import ABC, abstractmethod
from collections import Counter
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
        return math.prod(q**times for q, times in Counter(self.counts).items())

    def log_table(self) -> np.ndarray:
        arity = len(self.counts)
        checks.require_size(arity, checks.MAX_TABLE_AXES, "a structured factor's table", "axes")
        checks.require_memory(8 * (arity + 4) * self.size, "a structured factor's table")
        return self._log_table()

    def _log_table(self) -> np.ndarray:
        return self.log_weight(np.moveaxis(np.indices(self.counts, np.int32), 0, -1))


class Structured(ABC):
    """What users give in place of a table."""

    # Whether the weights are a distribution of the last variable, given the others.
    conditional = False

    @abstractmethod
    def bind(self, counts: tuple[int, ...]) -> Structure:
        """The factor on variables with so many states. Raises ValueError if they do not suit it."""

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"

    def require_binary(self, counts: tuple[int, ...]) -> None:
        if not counts or set(counts) != {2}:
            found = f"one has {next(q for q in counts if q != 2)}" if counts else "there is none"
            raise ValueError(f"{type(self).__name__} needs variables of two states, but {found}")


def flag(value: Any, name: str) -> bool:
    if np.iterable(value) or value not in (False, True, None):
        raise ValueError(f"{name} must be False or True, not {_brief(value)}")
    return bool(value)


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if value.size <= 8 else f"<array of shape {value.shape}>"
    if isinstance(value, list | tuple):
        return (
            f"[{', '.join(map(_brief, value))}]" if len(value) <= 4 else f"<list of {len(value):,}>"
        )
    return reprlib.repr(value)


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype.char, value.shape, value.tobytes()
    return tuple(map(_hashable, value)) if isinstance(value, tuple) else value
