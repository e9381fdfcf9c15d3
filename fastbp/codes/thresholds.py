"""Thresholds of ensembles by density evolution: the most noise that BP survives as n grows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastbp import checks
from fastbp.codes.degrees import Degrees, DegreeSpec, checked_degrees

# An LLR's density is symmetric, p(-L) = e^(-L) p(L), so it is kept as masses on sizes |L|.
STEP, SIZES = 0.1, 200
MAX_ROUNDS = 5000


def threshold(bit_degrees: DegreeSpec, check_degrees: DegreeSpec, channel: str = "awgn") -> float:
    """The level of noise, in the units of `simulate`, at which sum-product starts to fail.

    Parameters
    ----------
    bit_degrees, check_degrees : int or dict
        One degree, or λ and ρ as `irregular` takes them.
    channel : "awgn" or "bec"
        The result is Eb/N0 in dB at the design rate, to about 0.005, or an erasure probability.

    Examples
    --------
    >>> round(threshold(3, 6, "bec"), 7)
    0.4294398
    """
    bits, parities = (
        checked_degrees(bit_degrees, "bit_degrees"),
        checked_degrees(check_degrees, "check_degrees"),
    )
    checks.one_of(channel, "channel", ("awgn", "bec"))
    if bits.values[0] < 2 or parities.values[0] < 2:
        raise ValueError("a threshold needs bit_degrees and check_degrees of at least 2")
    if channel == "bec":
        return _erasure_threshold(bits, parities)
    rate = 1 - parities.nodes_per_edge.sum() / bits.nodes_per_edge.sum()
    if rate <= 0:
        raise ValueError(f"Eb/N0 needs a positive design rate, but these degrees give {rate:.3g}")
    return float(10 * np.log10(_gaussian_threshold(bits, parities) / (4 * rate)))


def _erasure_threshold(bits: Degrees, parities: Degrees) -> float:
    """The largest ε for which x = ε λ(1 − ρ(1 − x)) has no root in (0, 1]."""
    x = np.geomspace(1e-10, 1 - 1e-12, 4001)
    for _ in range(3):
        erased = -np.expm1(np.outer(np.log1p(-x), parities.values - 1)) @ parities.shares
        ratios = x / np.maximum(bits.polynomial(erased), 1e-300)
        best = int(ratios.argmin())
        x = np.linspace(x[max(best - 1, 0)], x[min(best + 1, len(x) - 1)], 201)
    return min(float(ratios[best]), 1.0)


def _gaussian_threshold(bits: Degrees, parities: Degrees) -> float:
    """The least mean of the channel's LLR that decodes, by bisection."""
    densities = _Densities()
    # Bits of degree 2 make the perfect fixed point unstable below this.
    growth = bits.shares[bits.values == 2].sum() * (parities.shares @ (parities.values - 1))
    low, high = max(4 * np.log(max(growth, 1)), 0.01), 60.0
    while high / low > 1.0002:
        middle = np.sqrt(low * high)
        low, high = (low, middle) if densities.decodes(bits, parities, middle) else (middle, high)
    return float(np.sqrt(low * high))


class _Densities:
    def __init__(self) -> None:
        self.sizes = STEP * np.arange(SIZES + 1)
        self.bhattacharyya = 1 / np.cosh(self.sizes / 2)
        self.right = 1 / (1 + np.exp(-self.sizes))
        # A check's output falls between two sizes, and is split so as to keep its Bhattacharyya
        # parameter: rounding would cost a whole order of accuracy.
        soft = np.tanh(self.sizes / 2)
        exact = 2 * np.arctanh(np.outer(soft, soft).ravel())
        self.below = np.minimum(exact / STEP, SIZES - 1).astype(int)
        lower, upper = self.bhattacharyya[self.below], self.bhattacharyya[self.below + 1]
        self.upper_share = np.clip((lower - 1 / np.cosh(exact / 2)) / (lower - upper), 0, 1)

    def decodes(self, bits: Degrees, parities: Degrees, mean: float) -> bool:
        channel = np.exp(-((self.sizes - mean) ** 2) / (4 * mean)) / self.right
        channel[0] /= 2
        channel *= STEP / np.sqrt(4 * np.pi * mean)
        channel[-1] += max(1 - channel.sum(), 0)
        messages, before = channel, 1.0
        for _ in range(MAX_ROUNDS):
            replies = _mixture(messages, parities, self.at_check)
            messages = self.at_bit(channel, _mixture(replies, bits, self.at_bit))
            messages /= messages.sum()
            doubt = messages @ self.bhattacharyya
            if doubt < 1e-3 or doubt > before * (1 - 1e-6):
                break
            before = doubt
        # Near zero the stability condition decides, and the grid's end would only blur it.
        return bool(doubt < 5e-3)

    def at_check(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        masses = np.outer(a, b).ravel()
        result = np.bincount(self.below, masses, SIZES + 1)
        moved = np.bincount(self.below, masses * self.upper_share, SIZES + 1)
        return np.maximum(result - moved + np.roll(moved, 1), 0)

    def at_bit(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        total = np.convolve(self._signed(a), self._signed(b))
        sizes = total[2 * SIZES :] + total[2 * SIZES :: -1]
        sizes[0] /= 2
        return np.append(sizes[:SIZES], sizes[SIZES:].sum())

    def _signed(self, masses: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [(masses * (1 - self.right))[:0:-1], masses[:1], (masses * self.right)[1:]]
        )


def _mixture(
    density: np.ndarray, degrees: Degrees, combine: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """The output of a node of random degree whose other inputs all have this density."""
    powers = {1: density}

    def power(count: int) -> np.ndarray:
        if count not in powers:
            part = count - 1 if count % 2 else count // 2
            powers[count] = combine(power(part), power(count - part))
        return powers[count]

    return degrees.shares @ np.array([power(int(degree) - 1) for degree in degrees.values])
