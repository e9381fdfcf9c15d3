// exp, log, tanh and atanh for any number type, good to a few units in the last
// place: a reduction by a power of two, then a series or a Pade approximant.
#pragma once

#include "simd/scalar.hpp"

namespace fastbp::FASTBP_ISA {

template <class Real> struct Format;

template <> struct Format<float> {
    static constexpr int fraction_bits = 23, bias = 127, pade_order = 3, atanh_terms = 5;
    static constexpr double lowest_exponent = -86, epsilon = 0x1p-23, largest = 0x1p127;
};

template <> struct Format<double> {
    static constexpr int fraction_bits = 52, bias = 1023, pade_order = 6, atanh_terms = 11;
    static constexpr double lowest_exponent = -707, epsilon = 0x1p-52, largest = 0x1p1023;
};

template <class V> using FormatOf = Format<RealOf<V>>;

constexpr double ln2 = 0.6931471805599453;

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// Every other term of the numerator of e^r's Pade approximant, from r^First on, over r^First.
template <int First, class V> FASTBP_INLINE V pade_terms(V square) {
    constexpr int n = FormatOf<V>::pade_order;
    constexpr double coefficient =
        factorial(2 * n - First) * factorial(n) / (factorial(2 * n) * factorial(First) * factorial(n - First));
    if constexpr (First + 2 > n) return splat<V>(coefficient);
    else return add_product(splat<V>(coefficient), square, pade_terms<First + 2>(square));
}

// The sum of square^(k - First) / (2k + 1) over k >= First.
template <int First, class V> FASTBP_INLINE V atanh_series(V square) {
    constexpr double coefficient = 1.0 / (2 * First + 1);
    if constexpr (First + 1 == FormatOf<V>::atanh_terms) return splat<V>(coefficient);
    else return add_product(splat<V>(coefficient), square, atanh_series<First + 1>(square));
}

// e^x = power (even + odd) / (even - odd) for x <= 0, down to nearly the smallest normal
// number. Most callers have a division of their own, and fold this one into it.
template <class V> struct Exponential {
    V power, even, odd;

    FASTBP_INLINE explicit Exponential(V x) {
        using F = FormatOf<V>;
        // Adding this rounds to a whole number, and leaves it, biased, in the low bits.
        const V rounder = splat<V>(1.5 * double(1ull << F::fraction_bits) + F::bias);
        // Short enough that its product with any exponent is exact.
        constexpr double ln2_head = 45426.0 / 65536, ln2_tail = 1.4286068203094173e-06;
        x = max(x, splat<V>(F::lowest_exponent));
        V shifted = add_product(rounder, x, splat<V>(1 / ln2));
        V whole = shifted - rounder;
        V r = subtract_product(x, whole, splat<V>(ln2_head));
        r = subtract_product(r, whole, splat<V>(ln2_tail));
        power = bit_cast<V>(bit_cast<BitsOf<V>>(shifted) << F::fraction_bits);
        even = pade_terms<0>(r * r);
        odd = r * pade_terms<1>(r * r);
    }

    FASTBP_INLINE V numerator() const { return power * (even + odd); }
    FASTBP_INLINE V denominator() const { return even - odd; }
};

// For x <= 0.
template <class V> FASTBP_INLINE V exp(V x) {
    Exponential<V> e(x);
    return e.numerator() / e.denominator();
}

// For x <= 0.
template <class V> FASTBP_INLINE V expm1(V x) {
    Exponential<V> e(x);
    return add_product((e.power - 1) * e.even, e.power + 1, e.odd) / e.denominator();
}

// log(x) / 2 = exponent ln(2) / 2 + atanh(rest) for x > 0, with |rest| < 0.172.
template <class V> struct HalfLogarithm {
    V exponent, rest;

    FASTBP_INLINE explicit HalfLogarithm(V x) {
        using F = FormatOf<V>;
        using Bits = BitsOf<V>;
        const Bits root_half = bit_cast<Bits>(splat<V>(0.7071067811865476));
        const V integer_range = splat<V>(double(1ull << F::fraction_bits));
        Bits shifted = bit_cast<Bits>(x) + (bit_cast<Bits>(splat<V>(1)) - root_half);
        Bits biased = shifted >> F::fraction_bits;
        V fraction = bit_cast<V>(shifted - (biased << F::fraction_bits) + root_half);
        exponent = bit_cast<V>(biased | bit_cast<Bits>(integer_range)) - (integer_range + F::bias);
        rest = (fraction - 1) / (fraction + 1);
    }

    FASTBP_INLINE V value() const {
        return add_product(rest * atanh_series<0>(rest * rest), exponent, splat<V>(ln2 / 2));
    }
};

template <class V> FASTBP_INLINE V log(V x) { return 2 * HalfLogarithm<V>(x).value(); }

template <class V> struct Tanh {
    V x;
    Exponential<V> e;

    FASTBP_INLINE explicit Tanh(V x) : x(x), e(-2 * abs(x)) {}

    FASTBP_INLINE V value() const {
        V less = 1 - e.power, more = 1 + e.power;
        V size = subtract_product(less * e.even, more, e.odd) / subtract_product(more * e.even, less, e.odd);
        return times_sign(size, x);
    }
};

template <class V> FASTBP_INLINE V tanh(V x) { return Tanh<V>(x).value(); }

// Large but finite at -1 and 1.
template <class V> FASTBP_INLINE V atanh(V x) {
    V size = abs(x);
    HalfLogarithm<V> half((1 + size) / (1 - size));
    half.rest = half.exponent == 0 ? size : half.rest;  // keeps a small x's digits
    return times_sign(half.value(), x);
}

}  // namespace fastbp::FASTBP_ISA
