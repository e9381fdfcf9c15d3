"""Error rates, and how sure they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastbp.display import Table

CONFIDENCE = 0.95
SHOWN_LEVELS = 40


@dataclass
class Tally:
    """What has been counted at one level."""

    frames: int = 0
    frame_errors: int = 0
    bit_errors: int = 0
    squared_bit_errors: int = 0  # summed over frames
    iterations: int = 0

    def add(self, other: Tally) -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve:
    """Error rates of message bits and of frames, with an entry per level.

    Attributes
    ----------
    levels, ber, fer, frames, frame_errors, bit_errors : ndarray
    ber_interval, fer_interval : ndarray of shape (levels, 2)
        95% confidence intervals. The frames' is Clopper and Pearson's.
    iterations : ndarray
        The mean per frame.
    """

    levels: np.ndarray
    ber: np.ndarray
    fer: np.ndarray
    frames: np.ndarray
    frame_errors: np.ndarray
    bit_errors: np.ndarray
    ber_interval: np.ndarray
    fer_interval: np.ndarray
    iterations: np.ndarray

    @classmethod
    def from_tallies(cls, levels: Sequence[float], tallies: Sequence[Tally], k: int) -> ErrorCurve:
        counts = np.array([list(vars(tally).values()) for tally in tallies], np.int64)
        frames, failures, bit_errors, squares, iterations = counts.reshape(-1, 5).T
        ber = bit_errors / frames / k
        # Wrong bits come in bursts. The shares of wrong bits in each frame vary like this many
        # independent bits a frame, and where nothing failed, all that is known is BER <= FER.
        variance = squares / frames / k**2 - ber**2
        independent = np.clip(ber * (1 - ber) / np.maximum(variance, 1e-300), 1, k)
        trials = frames * independent
        return cls(
            np.array(levels, float),
            ber,
            failures / frames,
            frames,
            failures,
            bit_errors,
            _clopper_pearson(ber * trials, trials),
            _clopper_pearson(failures, frames),
            iterations / frames,
        )

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()

    def _table(self) -> Table:
        rows = [("level", "BER", "FER", "FER, 95% interval", "frames")]
        for k, level in enumerate(self.levels[:SHOWN_LEVELS]):
            rates = f"{self.ber[k]:.2e}", f"{self.fer[k]:.2e}"
            interval = "{:.2e} to {:.2e}".format(*self.fer_interval[k])
            rows.append((f"{level:g}", *rates, interval, f"{self.frames[k]:,}"))
        hidden = len(self.levels) - SHOWN_LEVELS
        return Table(rows, left=0, below=f"and {hidden:,} more levels" * (hidden > 0))


def _clopper_pearson(events: np.ndarray, trials: np.ndarray) -> np.ndarray:
    from scipy.special import betaincinv

    tail, others = (1 - CONFIDENCE) / 2, trials - events
    low = np.where(events > 0, betaincinv(events, others + 1, tail), 0)
    high = np.where(others > 0, betaincinv(events + 1, others, 1 - tail), 1)
    return np.stack([low, high], axis=1)
