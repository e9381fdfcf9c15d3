"""The shape of a lattice, and the steps from a site to its neighbours."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbp import checks

Steps = tuple[int, ...]
MAX_OFFSETS = 2**20


@dataclass(frozen=True)
class Geometry:
    """A lattice without its mask."""

    shape: Steps
    periodic: tuple[bool, ...]
    offsets: tuple[Steps, ...]

    @cached_property
    def origins(self) -> tuple[tuple[range, ...], ...]:
        """Per offset and axis, the coordinates at which a bond starts."""
        return tuple(
            tuple(
                range(side) if wraps else range(max(0, -step), max(0, side - max(0, step)))
                for side, wraps, step in zip(self.shape, self.periodic, offset, strict=True)
            )
            for offset in self.offsets
        )

    @cached_property
    def bond_shapes(self) -> tuple[Steps, ...]:
        return tuple(tuple(map(len, ranges)) for ranges in self.origins)

    @property
    def has_unit_steps(self) -> bool:
        return set(_geometry(self.shape, self.periodic, None).offsets) <= set(self.offsets)

    @cached_property
    def folds(self) -> bool:
        """Whether a short periodic side makes two bonds coincide, or joins a site to itself."""
        steps = {
            tuple(
                sign * step % side if wraps else sign * step
                for side, wraps, step in zip(self.shape, self.periodic, offset, strict=True)
            )
            for offset in self.offsets
            for sign in (1, -1)
        }
        return len(steps) < 2 * len(self.offsets)


def checked_geometry(shape: Any, periodic: Any, offsets: ArrayLike | None) -> Geometry:
    sides = _per_axis(shape, "shape", 1)
    if not 1 <= len(sides) <= 3:
        raise ValueError(f"shape must have one to three axes, not {len(sides)}")
    sides = tuple([checks.integer(side, "each side of shape", 1) for side in sides])
    wraps = _per_axis(periodic, "periodic", len(sides))
    if len(wraps) != len(sides) or any(getattr(x, "ndim", 0) or x not in (0, 1) for x in wraps):
        raise ValueError(f"periodic must be True, False or {len(sides)} of them, not {periodic!r}")
    steps = None if offsets is None else _checked_offsets(offsets, len(sides))
    return _geometry(sides, tuple(map(bool, wraps)), steps)


def _per_axis(given: Any, name: str, axes: int) -> Any:
    """A single value serves for all the axes."""
    if isinstance(given, tuple | list | range) or (isinstance(given, np.ndarray) and given.ndim):
        return given
    if isinstance(given, int) or not np.iterable(given):
        return (given,) * axes
    if isinstance(given, str | bytes | Set | Mapping) or getattr(given, "ndim", 1) > 1:
        raise TypeError(f"{name} must be one value, or one for each axis in order, not {given!r}")
    return tuple(given)


@lru_cache(maxsize=64)
def _geometry(
    shape: Steps, periodic: tuple[bool, ...], offsets: tuple[Steps, ...] | None
) -> Geometry:
    axes = range(len(shape))
    return Geometry(
        shape, periodic, offsets or tuple(tuple(int(a == b) for b in axes) for a in axes)
    )


def _checked_offsets(offsets: ArrayLike, axes: int) -> tuple[Steps, ...]:
    array = checks.real_array(offsets, "offsets")
    if axes == 1 and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != axes or not len(array) or array.dtype.kind not in "iu":
        raise ValueError(f"offsets must be one or more steps of {axes} integers each")
    checks.require_size(len(array), MAX_OFFSETS, "offsets", "steps")
    return _distinct_steps(tuple(map(tuple, array.tolist())))


@lru_cache(maxsize=64)
def _distinct_steps(steps: tuple[Steps, ...]) -> tuple[Steps, ...]:
    seen: set[Steps] = set()
    for step in steps:
        if max(map(abs, step)) >= 2**30:
            raise ValueError("offsets must be shorter than 2**30")
        if not any(step):
            raise ValueError(f"offsets holds {step}, which would join a site to itself")
        if step in seen:
            raise ValueError(
                f"offsets holds {step} twice, or with its opposite; give one of each ± pair"
            )
        seen |= {step, tuple(-d for d in step)}
    return steps
