// BP's update at one variable of a factor. Each variable keeps its belief, the normalised
// product of its own weights and its messages, so an update costs the same at any degree.
#pragma once

#include "factors/numbers.hpp"

namespace fastbp::FASTBP_ISA {

// The belief without this message. A state that the message rules out stays out.
template <class N> FASTBP_INLINE void take_cavity(int q, const N* belief, const N* message, N* cavity) {
    for (int x = 0; x < q; ++x) cavity[x] = digits(message[x]) > 0 ? belief[x] / message[x] : N{};
}

// Gives the sum that it divides by.
template <class N> FASTBP_INLINE N normalise(int q, N* values) {
    const N total = sum(values, q), scale = lift<N>(1.0) / total;
    for (int x = 0; x < q; ++x) values[x] = values[x] * scale;
    return total;
}

template <class N> FASTBP_INLINE N absorb(int q, const N* message, N* belief) {
    for (int x = 0; x < q; ++x) belief[x] = belief[x] * message[x];
    return normalise(q, belief);
}

// In tree-reweighted BP a message counts in a belief to a power, of at most 1.
template <class V> FASTBP_INLINE V raised(V value, V power) {
    const V level = power * log(value > 0 ? value : splat<V>(1));
    const Exponential<V> e(-abs(level));
    const V result = (level < 0 ? e.numerator() : e.denominator()) / (level < 0 ? e.denominator() : e.numerator());
    return value > 0 ? result : V{};
}

template <class N> FASTBP_INLINE void raise(int64_t count, const N* values, Plain<N> power, N* to) {
    if constexpr (same<N, Wide>)
        for (int64_t at = 0; at < count; ++at) to[at] = Wide::from_log(power * values[at].log());
    else if constexpr (same<N, double>)
        for_each_vector<double>(count, [=](auto read, auto write) {
            write(to, raised(read(values), splat<Vector<double>>(power)));
        });
    else
        for (int64_t at = 0; at < count; ++at) to[at] = raised(values[at], power);
}

// Moves `fresh` into `messages`, and leaves in it what the beliefs must then be multiplied by.
template <class N> FASTBP_INLINE void exchange_for_growth(int count, N* fresh, N* messages, Plain<N> power) {
    for (int at = 0; at < count; ++at) {
        const N old = messages[at];
        messages[at] = fresh[at];
        take_cavity(1, messages + at, &old, fresh + at);
    }
    raise(count, fresh, power, fresh);
}

template <class N> FASTBP_INLINE N inner_product(int q, const N* a, const N* b) {
    N total{};
    for (int x = 0; x < q; ++x) total = fused(total, a[x], b[x]);
    return total;
}

// |Δ log m| / max(1, |log m|), within a few percent where it is small. 1 for a new zero.
// A message may fall for ever; that counts until both it and its state's belief are negligible.
template <class N> FASTBP_INLINE Plain<N> relative_change(N fresh, N old, N belief) {
    using P = Plain<N>;
    constexpr RealOf<P> negligible = 1e-30;
    const P level = rough_log(fresh), size = max(abs(level), splat<P>(1)), jump = abs(level - rough_log(old));
    P gap, mean;
    if constexpr (same<N, Wide>) {
        const double ratio = plain(fresh / old);
        gap = abs(ratio - 1), mean = (ratio + 1) / 2;
    } else {
        gap = abs(fresh - old), mean = (fresh + old) * RealOf<P>(0.5);
    }
    const P change = (jump > RealOf<P>(0.5) ? jump : gap) / (jump > RealOf<P>(0.5) ? size : size * mean);
    const P counted = max(plain(old), plain(belief)) < negligible ? (fresh < old ? P{} : change) : change;
    return digits(fresh) > 0 ? counted : digits(old) > 0 ? splat<P>(1) : P{};
}

template <class N> struct MessageUpdate {
    using P = Plain<N>;
    bool relative, damped;
    N kept, taken;
    N floor{};  // Wide only: or a message on its way to zero would never arrive
    P least = splat<P>(1);  // zero once a sum was: then nothing is possible

    MessageUpdate(bool relative, bool damped, P damping)
        : relative(relative), damped(damped), kept(lift<N>(damping)), taken(lift<N>(1 - damping)) {}

    FASTBP_INLINE void note(N total) { least = min(digits(total), least); }

    // Normalises `sums` into the message, or `into` elsewhere. Gives the undamped change.
    FASTBP_INLINE P replace(int q, const N* sums, const N* message, const N* belief, N* into) {
        if (relative && damped) return run<true, true>(q, sums, message, belief, into);
        if (relative) return run<true, false>(q, sums, message, belief, into);
        return damped ? run<false, true>(q, sums, message, belief, into) : run<false, false>(q, sums, message, belief, into);
    }

    FASTBP_INLINE void believe(int q, const N* cavity, const N* message, N* belief) {
        const N total = inner_product(q, cavity, message), scale = lift<N>(1.0) / total;
        for (int x = 0; x < q; ++x) belief[x] = cavity[x] * message[x] * scale;
        note(total);
    }

private:
    template <bool Relative, bool Damped>
    FASTBP_INLINE P run(int q, const N* sums, const N* message, const N* belief, N* into) {
        const N total = sum(sums, q), scale = lift<N>(1.0) / total;
        note(total);
        P change{};
        for (int x = 0; x < q; ++x) {
            const N old = message[x];
            N fresh = sums[x] * scale;
            if constexpr (same<N, Wide>)
                if (fresh < floor && fresh.mantissa > 0) fresh = floor;
            change = max(Relative ? relative_change(fresh, old, belief[x]) : abs(plain(fresh) - plain(old)), change);
            // A zero is proven, so damping does not hold it back.
            if constexpr (Damped) fresh = digits(fresh) > 0 ? fused(taken * fresh, kept, old) : fresh;
            into[x] = fresh;
        }
        return change;
    }
};

}  // namespace fastbp::FASTBP_ISA
