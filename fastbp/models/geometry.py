"""The shape of a lattice, and the steps from a site to its neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbp import checks

Steps = tuple[int, ...]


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
    sides = tuple(shape) if np.iterable(shape) else (shape,)
    sides = tuple(checks.integer(side, "each side of shape", 1) for side in sides)
    if not 1 <= len(sides) <= 3:
        raise ValueError(f"shape must have one to three axes, not {len(sides)}")
    wraps = tuple(periodic) if np.iterable(periodic) else (periodic,) * len(sides)
    if len(wraps) != len(sides) or any(flag not in (True, False) for flag in wraps):
        raise ValueError(f"periodic must be True, False or {len(sides)} of them, not {periodic!r}")
    steps = None if offsets is None else _checked_offsets(offsets, len(sides))
    return _geometry(sides, tuple(map(bool, wraps)), steps)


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
    if not -(2**30) < array.min() <= array.max() < 2**30:
        raise ValueError("offsets must be shorter than 2**30")
    steps = tuple(map(tuple, array.tolist()))
    seen: set[Steps] = set()
    for step in steps:
        if not any(step):
            raise ValueError(f"offsets holds {step}, which would join a site to itself")
        if step in seen:
            raise ValueError(
                f"offsets holds {step} twice, or with its opposite; give one of each ± pair"
            )
        seen |= {step, tuple(-d for d in step)}
    return steps
