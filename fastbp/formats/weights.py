"""Weights in text, also those beyond float64: exp(−800) is the word 3.6678745841...e-348.

Such a word is m × 10^k, and its log is k ln 10 + ln m. Reading and writing round k ln 10 alike,
so the log comes back to the last bit.
"""

from __future__ import annotations

import math
import re
import sys
from dataclasses import dataclass

import numpy as np

from fastbp import checks
from fastbp.models.factor_list import Tables

_LN10, _LN10_SCALE = math.log(10).as_integer_ratio()
_DECIMAL = re.compile(r"\+?([0-9]*)\.?([0-9]*)(?:[eE]([-+]?[0-9]{1,110}))?")


@dataclass
class Weights:
    """Weights in float64, but for the `extreme` ones, which are NaN there and have `logs`."""

    values: np.ndarray
    extreme: np.ndarray
    logs: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, is_log: np.ndarray) -> Weights:
        """From weights, and logs where `is_log`."""
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp(values, out=values.copy(), where=is_log)
        zero = values == np.where(is_log, -np.inf, 0)
        extreme = np.flatnonzero(~zero & (weights < sys.float_info.min) | (weights == np.inf))
        logs = np.log(values[extreme], out=values[extreme], where=~is_log[extreme])
        weights[extreme] = np.nan
        return cls(weights, extreme, logs)

    def take(self, order: np.ndarray) -> Weights:
        values = self.values[order]
        extreme = np.flatnonzero(np.isnan(values))
        return Weights(values, extreme, self.logs[np.searchsorted(self.extreme, order[extreme])])

    def tables(self, starts: np.ndarray) -> Tables:
        """A table with an extreme weight is kept as logs. Takes over `values`."""
        is_log = np.zeros(len(starts) - 1, bool)
        if len(self.extreme):
            is_log[np.searchsorted(starts, self.extreme, "right") - 1] = True
            changed = np.repeat(is_log, np.diff(starts))
            self.values[changed] = checks.log_of(self.values[changed])
            self.values[self.extreme] = self.logs
        return Tables(self.values, starts, is_log)

    def placed(self, places: np.ndarray, size: int) -> Weights:
        """At these places among zeros."""
        values = np.zeros(size)
        values[places] = self.values
        return Weights(values, places[self.extreme], self.logs)


def log_of_word(word: str) -> float | None:
    """None unless the word is a positive number whose log a model can hold."""
    found = _DECIMAL.fullmatch(word)
    if not found or not (digits := (found[1] + found[2]).lstrip("0")):
        return None
    power = int(found[3] or 0) - len(found[2]) + len(digits) - 1
    log = power * _LN10 / _LN10_SCALE + math.log(float(f"{digits[0]}.{digits[1:]}"))
    return log if abs(log) <= checks.MAX_MAGNITUDE else None


def word_of_log(log: float) -> bytes:
    """For a log that is far from 0."""
    power = int(log * _LN10_SCALE) // _LN10
    power += (power + 1) * _LN10 / _LN10_SCALE <= log  # by rounding
    mantissa = math.exp(log - power * _LN10 / _LN10_SCALE)
    return f"{mantissa:.15f}e{power}".encode()


def most_entries(listed: int) -> int:
    """How large tables may be of which a file lists so many entries, and implies the rest."""
    return 2**25 + 64 * listed
