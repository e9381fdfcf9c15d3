"""Encoding from the parity checks alone, by approximate triangulation.

Most checks can be ordered so that each gives one more bit. The few that are left over fix a few
*pivot* bits, through a small dense system. So a word is filled in twice: once to see what the
leftover checks lack, and again with the pivots set. That takes time linear in the ones of H, plus
the square of the leftover, which structured codes keep to a circulant's size or to none.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from fastbp import checks
from fastbp.kernels import gf2

MAX_LEFTOVER = 50_000
_UNIT_WORDS = np.uint64(1) << np.arange(64, dtype=np.uint64)


class Encoder:
    """Works on words that hold 64 frames, one in each bit."""

    def __init__(self, H: sparse.csr_array) -> None:
        (rows, self.columns), by_column = H.shape, H.tocsc()
        self._checks = H.indptr, H.indices
        transposed = (array.astype(np.int32) for array in (by_column.indptr, by_column.indices))
        known = max(self.columns - rows, 0)
        self._steps, guessed = gf2.peel(*self._checks, *transposed, known)  # type: ignore[call-arg]
        unused = np.diff(H.indptr) > 0
        unused[self._steps[:, 0]] = False
        self._leftover = np.flatnonzero(unused).astype(np.int32)
        checks.require_size(len(self._leftover), MAX_LEFTOVER, "encoding this H", "dense checks")

        # Pivots are taken from the right, which leaves the message on the left.
        self._pivots, self._transform = self._solve_leftover(
            np.concatenate([np.sort(guessed)[::-1], np.arange(known)[::-1]])
        )
        free = np.ones(self.columns, bool)
        free[self._steps[:, 1]] = free[self._pivots] = False
        self.message_positions = np.flatnonzero(free)

    def complete(self, messages: np.ndarray) -> np.ndarray:
        """From (groups, k) words to (groups, columns) words that satisfy every check."""
        words = np.zeros((len(messages), self.columns), np.uint64)
        words[:, self.message_positions] = messages
        sums = self._substitute(words)
        if len(self._pivots):
            words[:, self._pivots] = gf2.multiply(self._transform, sums)
            self._substitute(words)
        return words

    def _substitute(self, words: np.ndarray) -> np.ndarray:
        return gf2.substitute(*self._checks, self._steps, self._leftover, words)

    def _solve_leftover(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pivots among the candidates, and the matrix that gives them from the leftover sums."""
        rows = np.arange(len(self._leftover))
        transform = np.zeros((len(rows), -(-len(rows) // 64)), np.uint64)
        transform[rows, rows // 64] = _UNIT_WORDS[rows % 64]
        pivots: list[int] = []
        for start in range(0, len(candidates), 64):
            if len(pivots) == len(rows):
                break
            columns = candidates[start : start + 64]
            words = np.zeros((1, self.columns), np.uint64)
            words[0, columns] = _UNIT_WORDS[: len(columns)]
            sums = self._substitute(words)
            if gf2.multiply(transform[len(pivots) :], sums).any():
                block = gf2.multiply(transform, sums)[0]
                pivots += columns[gf2.eliminate(transform, block, len(pivots))].tolist()
        return np.array(pivots, np.intp), transform[: len(pivots)]
