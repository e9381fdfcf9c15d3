// How the caller's LLRs become a rule's numbers. The loops over a frame are the caller's.
#pragma once

#include "ldpc/api.hpp"
#include "ldpc/rules.hpp"

namespace fastbp::FASTBP_ISA {

template <class Number> struct RealFor { using Type = Number; };
template <> struct RealFor<int8_t> { using Type = float; };
template <> struct RealFor<int16_t> { using Type = float; };

template <template <class> class Rule, class Number> struct Units {
    using Real = typename RealFor<Number>::Type;
    using Bits = BitsOf<Real>;  // of a size, which then rank NaN above infinity
    static constexpr bool is_int8 = sizeof(Number) == 1, is_integer = sizeof(Number) <= 2;
    static constexpr bool is_ratio = Rule<Vector<Number>>::neutral == 1;
    // A finite LLR can be outvoted by two checks, and an infinite one starts at the very top.
    static constexpr Real strongest = Rule<Vector<Number>>::strongest_llr;
    static constexpr Real finite_limit = 1.5 * strongest, infinite_limit = 2 * strongest;
    static constexpr Real typical_limit = is_ratio ? 0.6 * strongest : 1e-3 * strongest;
    // The low bits that are left out of a sum of sizes.
    static constexpr int dropped = 8 * sizeof(Real) - 16;

    // What is known of a frame.
    struct Note {
        Real step;  // the LLR that the rule takes as 1
        Number offset;
        bool has_nan, has_infinity;
    };

    struct Sizes { uint64_t sum, count; };

    static Real infinity() { return bit_cast<Real>(Bits(2 * Format<Real>::bias + 1) << Format<Real>::fraction_bits); }

    static Number scale(const Decoding& job) {
        return Number(is_int8 ? max(job.scale * 128 + 0.5, 1.0) - 1 : job.scale);
    }

    static Note plain_note(const Decoding& job) {
        return {1, Number(is_int8 ? min(job.offset + 0.5, 127.0) : job.offset), false, false};
    }

    // sizes_up_to(limit) adds up the frame's sizes that are not zero, as bit patterns.
    template <class SizesUpTo>
    static Note note(const Code& code, const Decoding& job, Bits largest, SizesUpTo sizes_up_to) {
        Note note = plain_note(job);
        note.has_nan = largest > bit_cast<Bits>(infinity());
        note.has_infinity = largest == bit_cast<Bits>(infinity());
        if (note.has_nan) return note;
        if constexpr (is_integer) {
            const Real typical = typical_size(largest, sizes_up_to);
            if (!is_int8 || job.input != INT8 || typical > plain_int8(code)) choose_step(code, job, note, typical);
        } else if (bit_cast<Real>(largest) > typical_limit) {
            // Messages must be able to outgrow the input, so a frame of huge LLRs is scaled down.
            // That changes little, as sum-product is nearly linear there.
            note.step = max(typical_size(largest, sizes_up_to) / typical_limit, Real(1));
        }
        return note;
    }

    // int8 input is taken as it is up to this typical size, past which messages could not outgrow it.
    static int plain_int8(const Code& code) { return int(5 + 18 * design_rate(code)); }

    // The most that a finite LLR becomes.
    static Real limit(const Decoding& job, const Note& note) {
        return is_int8 && job.input == INT8 && note.step == 1 ? 127 : finite_limit;
    }

    // A posterior in the units of int8 input.
    static FASTBP_INLINE int8_t as_int8(Number value, Real step) {
        const int rounded = int(Real(value) * step + (value < 0 ? Real(-0.5) : Real(0.5)));
        return int8_t(max(min(rounded, 127), -128));
    }

    // For integers, the result is still to be truncated.
    template <class V> static FASTBP_INLINE V converted(V llr, Real per_step, Real limit) {
        V size = abs(llr) * per_step;
        size = size == infinity() ? splat<V>(infinite_limit) : min(size, splat<V>(limit));
        if constexpr (is_ratio) {
            const V odds = exp(-size);
            return llr > 0 ? 1 / odds : odds;
        } else {
            return times_sign(is_integer ? size + Real(0.5) : size, llr);
        }
    }

    // A finite LLR stays finite.
    template <class Input> static FASTBP_INLINE Real narrowed(Input llr) {
        if constexpr (sizeof(Input) <= sizeof(Real)) return Real(llr);
        else return Real((int(abs(llr) > 1e30) & int(abs(llr) < infinity())) ? times_sign(1e30, llr) : llr);
    }

private:
    // The geometric mean of the sizes, without the huge ones that mark known bits.
    template <class SizesUpTo> static Real typical_size(Bits largest, SizesUpTo sizes_up_to) {
        // The mean of bit patterns is nearly the geometric mean.
        const auto mean_exponent = [&](Bits limit) {
            const Sizes sizes = sizes_up_to(limit);
            return sizes.count ? Bits(sizes.sum / sizes.count) << dropped : 0;
        };
        constexpr Bits doubling = Bits(1) << Format<Real>::fraction_bits;
        const Bits finite = bit_cast<Bits>(infinity()) - 1;
        const Bits all = mean_exponent(finite), lower = mean_exponent(all);
        const bool two_groups = lower && lower + 5 * doubling / 2 < all;
        const Bits limit = min(two_groups ? lower + 4 * doubling : all + 3 * doubling, finite);
        return bit_cast<Real>(largest > limit ? mean_exponent(limit) : all);
    }

    // The step follows the frame's typical size, so any scaling of the input serves.
    static void choose_step(const Code& code, const Decoding& job, Note& note, float typical) {
        if (typical) note.step = max(typical, 1e-30f) / typical_level(code);
        // A whole number of levels then makes the offset exactly.
        const float levels = float(int(min(job.offset / note.step + 0.5, 127.0)));
        if (levels >= 1 && levels < 127) note.step = float(job.offset) / levels;
        note.offset = Number(levels);
    }

    // Where quantising puts a frame's typical LLR. At a low rate the channel says little, and
    // messages must have room to grow to many times as much.
    static float typical_level(const Code& code) {
        if (!is_int8) return 32;
        return 3 + 11 * design_rate(code);
    }

    static float design_rate(const Code& code) {
        return max(0.f, min(1.f, float(code.columns - code.checks) / code.sent));
    }
};

}  // namespace fastbp::FASTBP_ISA
