"""The decoders' options, checked once for each set of keywords."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from fastbp import checks

RULES, TURBO_RULES = ("sum-product", "min-sum"), ("sum-product", "max-log", "min-sum")
SCHEDULES = ("layered", "flooding")
DTYPES, TURBO_DTYPES = ("float32", "float64", "int8"), ("float32", "float64", "int16")
TURBO_SCALE = 0.75


@dataclass(eq=False)
class DecoderOptions:
    """`LdpcCode.decode` documents them. Calls share them, so they do not change once checked."""

    rule: str = "sum-product"
    schedule: str = "layered"
    max_iter: int = 50
    scale: Any = None
    offset: Any = None
    dtype: Any = None
    early_stop: bool = True
    threads: int | None = None
    device: str = "cpu"
    dtypes: ClassVar[tuple[np.dtype, ...]] = tuple(map(np.dtype, DTYPES))

    def __post_init__(self) -> None:
        checks.one_of(self.rule, "rule", RULES)
        checks.one_of(self.schedule, "schedule", SCHEDULES)
        checks.one_of(self.device, "device", checks.DEVICES)
        checks.one_of(self.early_stop, "early_stop", (True, False))
        self.max_iter = checks.integer(self.max_iter, "max_iter", 1)
        checks.require_size(self.max_iter, 2**31 - 1, "max_iter", "iterations")
        if self.threads is not None:
            self.threads = checks.integer(self.threads, "threads", 1)
        self.dtype = checks.dtype("float32" if self.dtype is None else self.dtype, self.dtypes)
        is_corrected = self.scale is not None or self.offset is not None
        if self.rule != "min-sum" and (self.dtype.itemsize == 1 or is_corrected):
            raise ValueError("scale, offset and dtype='int8' are for rule='min-sum'")
        if self.scale is not None and not (
            isinstance(self.scale, numbers.Real) and 1e-30 < self.scale <= 1  # type: ignore[operator]
        ):
            raise ValueError(f"scale must be above 0 and at most 1, not {self.scale!r}")
        if self.offset is not None and not (
            isinstance(self.offset, numbers.Real) and 0 <= self.offset < 1e30  # type: ignore[operator]
        ):
            raise ValueError(f"offset must be a number from 0 to 1e30, not {self.offset!r}")

    def require_cpu(self, what: str) -> None:
        if self.device != "cpu":
            raise ValueError(f"device='cuda' decodes LDPC codewords; {what} needs device='cpu'")

    def resolved(self, code: Any, llr: np.ndarray) -> DecoderOptions:
        """With min-sum's correction, where neither `scale` nor `offset` was given."""
        if self.rule != "min-sum" or self.scale is not None or self.offset is not None:
            return self
        return _corrected(self, code._check_degree, code._is_punctured, llr.dtype.char == "b")


@dataclass(eq=False)
class TurboOptions(DecoderOptions):
    """`TurboCode.decode` documents them. Those that are not shown are for LDPC codes."""

    max_iter: int = 10
    schedule: str = field(default="layered", repr=False)
    offset: Any = field(default=None, repr=False)
    dtypes: ClassVar = tuple(map(np.dtype, TURBO_DTYPES))

    def __post_init__(self) -> None:
        checks.one_of(self.rule, "rule", TURBO_RULES)
        if self.rule != "sum-product":
            self.rule = "min-sum"
            self.scale = TURBO_SCALE if self.scale is None else self.scale
        elif self.scale is not None or (
            self.dtype is not None and checks.dtype(self.dtype, self.dtypes).kind == "i"
        ):
            raise ValueError("scale and dtype='int16' are for rule='max-log'")
        super().__post_init__()
        self.require_cpu("a turbo code")


def checked_options(kind: Any, function: str, given: dict[str, Any]) -> DecoderOptions:
    """From a function's keywords. Checking them takes longer than decoding a short frame."""
    try:
        return _remembered(kind, function, **given)
    except TypeError:  # perhaps only of a value without a hash
        pass
    return checks.options(kind, function, given)


@lru_cache(64, typed=True)
def _remembered(kind: Any, function: str, /, **given: Any) -> DecoderOptions:
    return checks.options(kind, function, given)


@lru_cache(64)
def _corrected(
    options: DecoderOptions, check_degree: float, is_punctured: bool, is_quantised: bool
) -> DecoderOptions:
    """Quantised input has unknown units, so it can only be scaled."""
    # Min-sum overestimates more at larger checks. The constants are fitted to the best offsets of
    # Wi-Fi, 5G, DVB-S2, AR4JA, Ethernet and random codes; punctured ones want a little more.
    offset = min(0.3 * math.log(max(check_degree, 3) / 1.8) + 0.12 * is_punctured, 0.6)
    if is_quantised:
        return replace(options, scale=0.75 if is_punctured else min(1.12 - 0.72 * offset, 1.0))
    return replace(options, offset=offset)
