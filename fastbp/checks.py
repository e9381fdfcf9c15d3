"""Checks of arguments, and the limits on size. Every error names the argument."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
import os
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

MAX_SITES = 2**31 - 1
MAX_EDGES = 2**30 - 1
MAX_CODE_SIDE = 2**26  # the rows or columns of a parity-check matrix
# Leaves room for any sum over a model in float64.
MAX_MAGNITUDE = 1e100

Options = TypeVar("Options")

_MEMORY = (
    os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**63
)


def real_array(value: ArrayLike, name: str) -> np.ndarray:
    """`value` as an array of real numbers, without a copy where it is one."""
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; give them values with {name}.filled(...)")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def owned(array: np.ndarray) -> np.ndarray:
    """A copy that the caller cannot change. float32 stays as it is, to save memory."""
    dtype = np.dtype(np.float32 if array.dtype == np.float32 and array.ndim else np.float64)
    require_memory(array.size * dtype.itemsize, f"an array of shape {array.shape}")
    return np.array(array, dtype, order="C")


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def value_range(array: np.ndarray, name: str, *, infinite: bool = False) -> tuple[float, float]:
    """The least and greatest finite value. Refuses NaN, and infinities unless allowed."""
    if array.size == 0:
        return 0.0, 0.0
    low, high = (float(array.min()), float(array.max())) if array.ndim else (float(array),) * 2
    if low >= -MAX_MAGNITUDE and high <= MAX_MAGNITUDE:
        return low, high
    if infinite and not np.isnan(low) and np.isinf(array).any():
        return value_range(array[np.isfinite(array)], name)
    bad = ~(np.abs(array, dtype=np.float64) <= MAX_MAGNITUDE)
    if infinite:
        bad &= ~np.isinf(array)
    at = np.unravel_index(np.argmax(bad), array.shape)
    where = f"[{', '.join(map(str, at))}]" if at else ""
    also = ", or ±inf" if infinite else ""
    raise ValueError(
        f"{name}{where} is {'NaN' if np.isnan(array[at]) else array[at]}; "
        f"{name} must be a number of size at most {MAX_MAGNITUDE:g}{also}"
    )


def integer(value: Any, name: str, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return number


def code_length(n: Any) -> int:
    length = integer(n, "n", 1)
    require_size(length, MAX_CODE_SIDE, "n", "bits")
    return length


def one_of(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def dtype(value: Any, choices: tuple[np.dtype, ...]) -> np.dtype:
    with contextlib.suppress(TypeError):
        if (given := np.dtype(value)) in choices:
            return given
    raise ValueError(f"dtype must be None or one of {', '.join(map(str, choices))}, not {value!r}")


def options(kind: type[Options], function: str, given: dict[str, Any]) -> Options:
    """A dataclass of options from a function's keywords."""
    known = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    if unknown := given.keys() - known:
        raise TypeError(f"{function}() has no option {min(unknown)!r}; it has {', '.join(known)}")
    return kind(**given)


def generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng must be None, a seed or a Generator, not {rng!r}") from None


def require_size(count: int, limit: int, name: str, things: str) -> None:
    if count > limit:
        raise ValueError(f"{name} gives {count:,} {things}, past the limit of {limit:,}")


def require_memory(size: float, what: str) -> None:
    """Refuse at once what the system would otherwise kill the process for."""
    if size > _MEMORY:
        raise MemoryError(
            f"{what} needs about {size / 2**30:,.1f} GiB; this machine has {_MEMORY / 2**30:.1f}"
        )
