"""The options of `fit`, checked."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbp import checks


@dataclass
class FitOptions:
    l1: float
    l2: float
    pseudocount: float | None
    optimizer: Any
    learning_rate: float | None
    max_iter: int | None
    tol: float
    rng: np.random.Generator
    threads: int | None
    progress: bool | None

    def __post_init__(self) -> None:
        for name in ("l1", "l2", "tol", "pseudocount", "learning_rate"):
            value = getattr(self, name)
            if value is None and name in ("pseudocount", "learning_rate"):
                continue
            if not isinstance(value, numbers.Real):
                raise TypeError(f"{name} must be a number, not {value!r}")
            if not 0 <= value <= checks.MAX_MAGNITUDE:  # type: ignore[operator]
                raise ValueError(f"{name} must be finite and not negative, not {value}")
            setattr(self, name, float(value))
        if not (isinstance(self.optimizer, str | None) or callable(self.optimizer)):
            raise TypeError(
                f"optimizer must be a method of scipy.optimize.minimize, not {self.optimizer!r}"
            )
        if self.learning_rate == 0:
            raise ValueError("learning_rate must be positive")
        for name in ("max_iter", "threads"):
            if (value := getattr(self, name)) is not None:
                checks.integer(value, name, 1)
