"""Decoding and simulation of LDPC codes on a GPU."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from fastbp import checks
from fastbp.backends.cuda.device import C_TYPES, Device
from fastbp.backends.cuda.ldpc import DeviceGraph
from fastbp.codes import channels
from fastbp.codes.decoding import (
    Decoded,
    check_llr_layout,
    checked_llrs,
    nan_error,
    number_types,
)
from fastbp.codes.options import DecoderOptions
from fastbp.gpu import is_on_gpu

if TYPE_CHECKING:
    from fastbp.codes.ldpc import LdpcCode

# The most in one launch: edge updates, so that Ctrl-C is seen, and bits, to bound the memory.
LAUNCH_WORK, LAUNCH_BITS = 1 << 35, 1 << 27
THREADS = 128

# Kept apart from the codes, which must stay fit to pickle.
_GRAPHS: WeakKeyDictionary[LdpcCode, dict[tuple[Any, int], DeviceGraph]] = WeakKeyDictionary()


def decode(code: LdpcCode, llr: Any, options: DecoderOptions, soft: bool = True) -> Decoded:
    """Bits and LLRs end up where `llr` is: on the GPU, or on the host."""
    device, resident = Device(), is_on_gpu(llr)
    given = check_llr_layout(code, device.array(llr)) if resident else checked_llrs(code, llr)
    batch, columns = given.shape[:-1], code._H.shape[1]
    frames, options = math.prod(batch), options.resolved(code, given)
    input_type, soft_type = number_types(given.dtype, options)
    if not resident:
        checks.require_memory(frames * columns * (1 + soft_type.itemsize), "decoding these frames")

    rows, graph = given.reshape(frames, code.n), _graph(device, code)

    def outputs(library: Any, count: int) -> tuple[Any, Any]:
        bits = library.empty((count, columns), np.uint8)
        return bits, library.empty((count, columns if soft else 0), soft_type)

    bits, posterior = outputs(device.cupy if resident else np, frames)
    converged, iterations = np.empty(frames, bool), np.empty(frames, np.int32)
    work = (graph.edges + 1) * options.max_iter
    size = max(min(max(LAUNCH_WORK // work, 256), LAUNCH_BITS // max(columns, code.n)), 1)
    for start in range(0, frames, size):
        part, count = slice(start, start + size), min(size, frames - start)
        hard, real = (bits[part], posterior[part]) if resident else outputs(device.cupy, count)
        done = device.cupy.empty(count, np.uint8), device.cupy.empty(count, np.int32)
        llrs = device.array(rows[part], input_type)
        graph.decode(options, llrs, hard, real if soft else None, *done)
        converged[part], iterations[part] = (values.get() for values in done)
        if iterations[part].min() < 0:
            raise nan_error(start + int(iterations[part].argmin()), batch)
        if not resident:
            bits[part], posterior[part] = hard.get(), real.get()

    bits, posterior = (values.reshape(*batch, values.shape[1]) for values in (bits, posterior))
    return Decoded(code, converged.reshape(batch), iterations.reshape(batch), bits, posterior)


def transmit(
    words: np.ndarray,
    frames: int,
    channel: str,
    level: float,
    rate: float,
    rng: np.random.Generator,
) -> Any:
    """The LLRs of packed words, made on the GPU."""
    if channel == "awgn":
        mean = channels.mean_llr(level, rate)
        noise = {"size": mean, "deviation": math.sqrt(2 * mean)}
    elif channel == "bsc":
        noise = {"size": channels.flip_llr(level), "chance": level, "factor": -1.0}
    else:
        noise = {"size": math.inf, "chance": level, "factor": 0.0}
    device, length = Device(), words.shape[1]
    llr = device.cupy.empty((frames, length), np.float32)
    device.launch(
        "channel",
        "Transmit",
        frames,
        THREADS,
        words=device.array(words),
        seed=device.array(rng.integers(2**64, size=2, dtype=np.uint64)),
        length=length,
        llr=llr,
        **noise,
    )
    return llr


def count_errors(
    code: LdpcCode, message: np.ndarray, llr: Any, options: DecoderOptions, erasures: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Decode, and give each frame's errors against the packed `message`, and its iterations."""
    device = Device()
    given = llr if is_on_gpu(llr) else device.array(checked_llrs(code, llr))
    decoded = decode(code, given, options, soft=erasures)
    errors = device.cupy.empty(len(given), np.uint32)
    device.launch(
        "channel",
        f"CountErrors<{C_TYPES[decoded._posterior.dtype]}>",
        len(errors),
        THREADS,
        words=device.array(message),
        positions=device.array(code.message_positions, np.int32),
        bits=decoded._bits,
        posterior=decoded._posterior if erasures else None,
        trace=channels.erasure_trace(options.rule),
        length=code.k,
        columns=code._H.shape[1],
        errors=errors,
    )
    return errors.get().astype(np.int64), decoded._iterations


def _graph(device: Device, code: LdpcCode) -> DeviceGraph:
    graphs, key = _GRAPHS.setdefault(code, {}), (device.cupy, device.index)
    if key not in graphs:
        graphs[key] = DeviceGraph(device, code._H, code._positions)
    return graphs[key]
