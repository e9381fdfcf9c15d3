// Beliefs about spins and pairs, with their terms of log Z and of the mean log weight.
#pragma once

#include "ising/rules.hpp"

namespace fastbp::FASTBP_ISA {

// Like exp, but exactly 0 far out, so that a pinned spin's other state is impossible.
template <class V> FASTBP_INLINE V vanishing_exp(V x) {
    return x < RealOf<V>(FormatOf<V>::lowest_exponent) ? V{} : exp(x);
}

// log(a / b) / 2 for a, b > 0, with one division: the difference of their bits tells the power of
// two that brings the ratio near 1. Good to the rounding of a and b, but not relative to itself.
template <class V> FASTBP_INLINE V half_log_ratio(V a, V b) {
    using F = FormatOf<V>;
    using Bits = BitsOf<V>;
    const Bits one = bit_cast<Bits>(splat<V>(1)), rounded_one = bit_cast<Bits>(splat<V>(1.5));
    const V integer_range = splat<V>(double(1ull << F::fraction_bits));
    const Bits biased = (bit_cast<Bits>(a) - bit_cast<Bits>(b) + rounded_one) >> F::fraction_bits;
    const V near = bit_cast<V>(bit_cast<Bits>(b) + (biased << F::fraction_bits) - one);
    const V exponent = bit_cast<V>(biased | bit_cast<Bits>(integer_range)) - (integer_range + F::bias);
    const V rest = (a - near) / (a + near);  // within 0.21
    return add_product(rest * atanh_series<0>(rest * rest), exponent, splat<V>(ln2 / 2));
}

// atanh, for sums in which its error counts as it is.
template <class V> FASTBP_INLINE V field_of(V t) { return times_sign(half_log_ratio(1 + abs(t), 1 - abs(t)), t); }

// Weights in the ratio e^x : e^-x, of which the greater is near 1. They take no division.
template <class V> struct Odds {
    V up, down, greater;

    Odds() = default;
    FASTBP_INLINE explicit Odds(V x) {
        const V exponent = -2 * abs(x);
        const Exponential<V> e(exponent);
        const V lesser = exponent < RealOf<V>(FormatOf<V>::lowest_exponent) ? V{} : e.numerator();
        greater = e.denominator();
        up = x < 0 ? lesser : greater;
        down = x < 0 ? greater : lesser;
    }

    FASTBP_INLINE V sum() const { return up + down; }
};

// For p(x) ~ e^(belief x), the term of log Z is its entropy + h m.
template <class V> struct SpinBelief {
    V log_z, log_weight;

    FASTBP_INLINE SpinBelief(V belief, const Odds<V>& odds, V field) {
        const V lesser = min(odds.up, odds.down), scale = 1 / odds.sum();
        const V entropy = 2 * half_log_ratio(odds.sum(), odds.greater) +
                          min(2 * abs(belief), splat<V>(1e4)) * lesser * scale;
        log_weight = abs(field) > RealOf<V>(FormatOf<V>::largest) ? V{} : field * (odds.up - odds.down) * scale;
        log_z = entropy + log_weight;
    }
};

// A vector of edges. The first five members are given, and the rest follow from them.
template <class V> struct Edges {
    V coupling, first, second, to_first, to_second;
    V u_first, u_second;  // the messages as fields, if log Z is wanted
    Odds<V> bond, i, j;   // of the coupling and the two ends, as far as the rule needs them
};

// In BP an edge's belief is proportional to
//
//   w(x, y) = b_i(x) b_j(y) exp(J x y - u_ji (x - m_i) - u_ij (y - m_j)),
//
// and log sum w is its term of Bethe's log Z. In this form log Z is stationary in fields and
// messages alike: their errors enter squared. What a caller leaves unused, the compiler drops.
template <class V, int Rule> struct PairBelief {
    V log_z, log_weight, table[4];  // (-, -), (-, +), (+, -), (+, +)
    V over, under;                  // under TANH_BP, log_z still lacks half_log_ratio(over, under)

    FASTBP_INLINE explicit PairBelief(const Edges<V>& e) {
        if constexpr (Rule == TANH_BP) from_tanh_messages(e);
        else if constexpr (Rule == LOG_BP) from_log_messages(e.coupling, e.first, e.second, e.to_first, e.to_second);
        else from_means(e.coupling, e.i, e.j);
    }

private:
    // With t = tanh u, e^(-u x) = (1 - t x) / sqrt(1 - t^2).
    FASTBP_INLINE void from_tanh_messages(const Edges<V>& e) {
        const Odds<V> &i = e.i, &j = e.j, &bond = e.bond;
        const V coupling = e.coupling, t = e.to_first, s = e.to_second;
        const V i_up = i.up * (1 - t), i_down = i.down * (1 + t), j_up = j.up * (1 - s), j_down = j.down * (1 + s);
        const V sum = normalise(coupling, i_down * j_down * bond.up, i_down * j_up * bond.down,
                                i_up * j_down * bond.down, i_up * j_up * bond.up);
        const V both = i.sum() * j.sum(), norm = both * bond.greater;
        const V pulls = e.u_first * ((i.up - i.down) * j.sum()) + e.u_second * ((j.up - j.down) * i.sum());
        const V spreads = ((1 - t) * (1 + t)) * ((1 - s) * (1 + s));
        log_z = abs(coupling) + pulls / both;
        over = sum * sum;
        under = norm * norm * spreads;
    }

    FASTBP_INLINE void from_log_messages(V coupling, V first, V second, V to_first, V to_second) {
        const End i(first, to_first), j(second, to_second);
        const V logs[4] = {i.down + j.down + coupling, i.down + j.up - coupling,
                           i.up + j.down - coupling, i.up + j.up + coupling};
        const V top = max(max(logs[0], logs[1]), max(logs[2], logs[3]));
        const V sum = normalise(coupling, vanishing_exp(logs[0] - top), vanishing_exp(logs[1] - top),
                                vanishing_exp(logs[2] - top), vanishing_exp(logs[3] - top));
        log_z = top + log(sum * i.likelier * j.likelier);
    }

    // Mean field's term is J m m'. TAP adds half of the reaction J^2 (1 - m^2)(1 - m'^2).
    FASTBP_INLINE void from_means(V coupling, const Odds<V>& i, const Odds<V>& j) {
        normalise(coupling, i.down * j.down, i.down * j.up, i.up * j.down, i.up * j.up);
        log_z = log_weight;
        if constexpr (Rule == TAP) {
            const V covariance = 16 * coupling * table[0] * table[3], reaction = coupling * covariance;
            log_z += reaction / 2;
            log_weight += reaction;
            // As much of the covariance as probabilities can hold.
            const V shift = max(-min(table[0], table[3]), min(covariance / 4, min(table[1], table[2])));
            for (int k = 0; k < 4; ++k) table[k] += k % 3 ? -shift : shift;
        }
    }

    // Sets the table and the mean log weight. Gives the weights' sum.
    FASTBP_INLINE V normalise(V coupling, V down_down, V down_up, V up_down, V up_up) {
        const V alike = down_down + up_up, unlike = down_up + up_down, scale = 1 / (alike + unlike);
        table[0] = down_down * scale;
        table[1] = down_up * scale;
        table[2] = up_down * scale;
        table[3] = up_up * scale;
        log_weight = coupling * ((alike - unlike) * scale);
        return alike + unlike;
    }

    struct End {
        V likelier;  // the probability of the likelier state
        V up, down;  // log(b(x) / likelier) - u (x - m)

        FASTBP_INLINE End(V field, V message) {
            V odds = vanishing_exp(-2 * abs(field));
            likelier = 1 / (1 + odds);
            V mean = times_sign((1 - odds) * likelier, field);
            up = min(V{}, 2 * field) - message * (1 - mean);
            down = min(V{}, -2 * field) + message * (1 + mean);
        }
    };
};

// No less than log(the edge's marginal / the spin's belief) at one end, in any state that is
// allowed. If an update would move the message by `change`, that log is at most |change| - change m.
template <class V> FASTBP_INLINE V slack(V field, V change) {
    return abs(field) > RealOf<V>(FormatOf<V>::largest) ? V{} : abs(change) - change * tanh(field);
}

}  // namespace fastbp::FASTBP_ISA
