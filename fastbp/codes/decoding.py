"""Belief propagation on a Tanner graph. With L the LLRs, a check sends each of its bits

    sum-product:  2 atanh(Π tanh(L/2)),      min-sum:  Π sign(L) max(scale min|L| − offset, 0),

over the other bits' posteriors, each without what this check last sent it.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastbp import checks
from fastbp.checks import FLOAT32, FLOAT64
from fastbp.codes.options import DecoderOptions
from fastbp.parallel import Workers

if TYPE_CHECKING:
    from fastbp.codes.code import Code

# Edges times frames: the least that is worth a thread, and the most in one call.
THREAD_WORK, CALL_WORK = 1 << 21, 1 << 27
COPIED_LLRS = 1 << 20  # at a time, where the kernel cannot read the input as it is
WIDEST_VECTOR = 64  # bytes
_INPUT_TYPES = {each: each for each in (FLOAT32, FLOAT64, np.dtype(np.int8))}

# Each frame's convergence and iterations, and its bits and LLRs on every column.
Outputs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


# Not frozen, which would double the cost of making one. All that is public is a property.
@dataclass(eq=False, repr=False)
class Decoded:
    """What a decoder made of each frame. Leading axes are those of its input."""

    _code: Code
    _converged: np.ndarray
    _iterations: np.ndarray
    _bits: np.ndarray  # for every column
    _posterior: np.ndarray

    @property
    def converged(self) -> Any:
        """Whether every check holds, and no bit is undecided."""
        return self._converged if self._converged.ndim else self._converged.item()

    @property
    def iterations(self) -> Any:
        return self._iterations if self._iterations.ndim else self._iterations.item()

    @property
    def bits(self) -> np.ndarray:
        """The sent bits, (..., n). An undecided one is 0."""
        return self._bits if self._code._sends_all else self._sent_bits

    @cached_property
    def _sent_bits(self) -> np.ndarray:
        return self._code._sent(self._bits)

    @cached_property
    def message(self) -> np.ndarray:
        """The message bits, (..., k)."""
        return self._code._message(self._bits)

    @cached_property
    def llr(self) -> np.ndarray:
        """The sent bits' posterior LLRs, (..., n), in the input's units."""
        return self._code._sent(self._posterior)

    def __repr__(self) -> str:
        frames = np.size(self.converged)
        return (
            f"Decoded({np.count_nonzero(self.converged)} of {frames} frames converged, "
            f"mean iterations {np.sum(self.iterations) / max(frames, 1):.3g})"
        )


def checked_llrs(code: Code, llr: ArrayLike) -> np.ndarray:
    return check_llr_layout(code, checks.real_array(llr, "llr"))


def check_llr_layout(code: Code, given: Any) -> Any:
    if given.shape[-1:] != (code.n,):
        raise ValueError(f"llr must have shape (..., {code.n}), not {given.shape}")
    if given.dtype.kind in "bu":
        raise TypeError(f"llr is {given.dtype}, so it has no signs; for bits b, pass 1 - 2.0 * b")
    return given


def number_types(given: np.dtype, options: DecoderOptions) -> tuple[np.dtype, np.dtype]:
    """Of the LLRs that a kernel takes, and of those that it gives."""
    input_type = _INPUT_TYPES.get(given, FLOAT64)
    quantises = options.dtype.kind == "i" and options.dtype != input_type
    return input_type, FLOAT32 if quantises else options.dtype


def nan_error(frame: int, batch: tuple[int, ...]) -> ValueError:
    at = ", ".join(map(str, (*np.unravel_index(frame, batch), ":")))
    return ValueError(f"llr[{at}] holds NaN, or both infinities for one bit; an erasure is 0")


def decode_frames(
    code: Code,
    llr: ArrayLike,
    options: DecoderOptions,
    soft: bool = True,
    abandoned: threading.Event | None = None,
) -> Decoded:
    """Without `soft`, the result has no `llr`. Another thread may set `abandoned` to end it."""
    return Decoded(code, *propagate(code, checked_llrs(code, llr), options, soft, None, abandoned))


def propagate(
    code: Code,
    given: np.ndarray,
    options: DecoderOptions,
    soft: bool = True,
    syndromes: np.ndarray | None = None,
    abandoned: threading.Event | None = None,
) -> Outputs:
    """Run the kernel on checked LLRs. With contiguous uint8 `syndromes`, one row may serve all."""
    batch = (given if syndromes is None else syndromes).shape[:-1]
    frames, columns, options = math.prod(batch), code._columns, options.resolved(code, given)
    input_type, soft_type = number_types(given.dtype, options)
    checks.require_memory(
        frames * (columns * (1 + soft_type.itemsize) + 5)
        + (WIDEST_VECTOR if frames > 2 else 16) * code._workspace,
        "decoding these frames",
    )
    outputs = (
        np.empty(batch, bool),
        np.empty(batch, np.int32),
        np.empty((*batch, columns if soft else code._hard_columns), np.uint8),
        np.empty((*batch, columns if soft else 0), soft_type),
    )
    if frames < 2 or frames * code._work < 2 * THREAD_WORK:
        llrs = np.ascontiguousarray(given, input_type)
        if (bad := code._graph.decode(options, llrs, outputs, syndromes, abandoned)) >= 0:
            raise nan_error(bad, batch)
        return outputs

    def by_frame(array: np.ndarray) -> np.ndarray:
        return array.reshape(frames, *array.shape[len(batch) :])

    def decode(part: slice, failed: threading.Event) -> None:
        llrs = np.ascontiguousarray(rows[part] if len(rows) == frames else rows, input_type)
        own = [by_frame(array)[part] for array in outputs]
        targets = None if syndromes is None else by_frame(syndromes)[part]
        if (bad := code._graph.decode(options, llrs, own, targets, abandoned or failed)) >= 0:
            raise nan_error(part.start + bad, batch)

    if given.ndim > 2 and not given.flags.c_contiguous:
        checks.require_memory(given.nbytes, "a contiguous copy of llr")
    rows, lanes = given.reshape(-1, code.n), WIDEST_VECTOR // options.dtype.itemsize
    longest = CALL_WORK // code._work
    if rows.dtype != input_type or not rows.flags.c_contiguous:
        longest = min(longest, COPIED_LLRS // code.n)
    with Workers(options.threads) as workers:
        # Lanes stand idle at the end of a call, so calls are few, and as many as threads.
        calls = -(-frames // max(longest, 8 * lanes) // workers.count) * workers.count
        unit = lanes if frames >= lanes * calls else 1
        size = max(-(-frames // calls // unit) * unit, THREAD_WORK // code._work)
        run_all(workers, decode, [slice(at, at + size) for at in range(0, frames, size)])
    return outputs


def run_all(
    workers: Workers, work: Callable[[Any, threading.Event], None], parts: Sequence[Any]
) -> None:
    """Only the main thread sees Ctrl-C, so it passes that or any error on through an event."""
    abandoned = threading.Event()
    try:
        workers.map(lambda part: work(part, abandoned), parts)
    finally:
        abandoned.set()
