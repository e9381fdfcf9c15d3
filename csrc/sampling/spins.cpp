// A Gibbs sweep over spins, with a chain in each lane. Compiled once per instruction set.
//
// A spin in the field f = h + Σ J x goes against it with probability e / (1 + e), e = exp(-2β|f|).
// Its earlier neighbours are final by then, so Σ x (h + Σ_earlier J x) is the new log weight.
#include "sampling/api.hpp"
#include "simd/math.hpp"
#include "simd/random.hpp"

namespace fastbp::FASTBP_ISA {

using V = Vector<float>;
constexpr int width = lanes<V>, parts = CHAIN_LANES / width;

static FASTBP_INLINE void add_bonds(V (&field)[parts], const Bond*& bond, int count, const uint16_t* spins) {
    for (const Bond* end = bond + count; bond < end; ++bond)
        for (int p = 0; p < parts; ++p)
            field[p] = add_where(spins[bond->site], p * width, field[p], splat<V>(bond->twice_coupling));
}

static void sweep(const Visit* visits, int64_t count, const Bond* bond, const double* betas, uint32_t* seeds,
                  uint16_t* spins, double* log_weights) {
    FlushSubnormals flush;
    RandomStreams random[parts];
    V slope[parts];
    for (int p = 0; p < parts; ++p) random[p].seed(seeds + p * width, CHAIN_LANES);
    for (int lane = 0; lane < CHAIN_LANES; ++lane) {
        slope[lane / width][lane % width] = float(-2 * betas[lane]);
        log_weights[lane] = 0;
    }
    for (int64_t start = 0; start < count; start += SUMMED_IN_FLOAT) {
        V sum[parts] = {};
        const Visit* end = visits + min<int64_t>(count, start + SUMMED_IN_FLOAT);
        for (const Visit* visit = visits + start; visit < end; ++visit) {
            V earlier[parts], later[parts];
            for (int p = 0; p < parts; ++p) {
                earlier[p] = splat<V>(visit->earlier_field);
                later[p] = splat<V>(visit->later_field);
            }
            add_bonds(earlier, bond, visit->earlier, spins);
            add_bonds(later, bond, visit->later, spins);
            uint32_t up = 0;
#pragma GCC unroll 4
            for (int p = 0; p < parts; ++p) {
                const V field = earlier[p] + later[p];
                const Exponential<V> e(slope[p] * abs(field));
                const V level = RandomStreams::fraction(random[p].next()) + 0x1p-32f, rare = e.numerator();
                const uint32_t against = bits_where_less(level * (rare + e.denominator()), rare);
                const uint32_t own = bits_where_less(V{}, field) ^ against;
                sum[p] += add_where(uint16_t(own), 0, -earlier[p], earlier[p] + earlier[p]);
                up |= own << (p * width);
            }
            spins[visit->site] = uint16_t(up);
        }
        float sums[CHAIN_LANES];
        for (int p = 0; p < parts; ++p) store(sums + p * width, sum[p]);
        for (int lane = 0; lane < CHAIN_LANES; ++lane) log_weights[lane] += sums[lane];
    }
    for (int p = 0; p < parts; ++p) random[p].save(seeds + p * width, CHAIN_LANES);
}

static FASTBP_INLINE float field_in_first_lane(float field, const Bond*& bond, int count, const uint16_t* spins) {
    for (const Bond* end = bond + count; bond < end; ++bond)
        field += bit_cast<float>(bit_cast<uint32_t>(bond->twice_coupling) & -uint32_t(spins[bond->site] & 1));
    return field;
}

// For one chain, vectors draw logistic noise for many spins, and a spin is up where 2βf is above it.
static void sweep_first_lane(const Visit* visits, int64_t count, const Bond* bond, const double* betas,
                             uint32_t* seeds, uint16_t* spins, double* log_weights) {
    RandomStreams random[parts];
    for (int p = 0; p < parts; ++p) random[p].seed(seeds + p * width, CHAIN_LANES);
    const float slope = float(2 * betas[0]);
    log_weights[0] = 0;
    for (int64_t start = 0; start < count; start += SUMMED_IN_FLOAT) {
        const int length = int(min<int64_t>(count - start, SUMMED_IN_FLOAT));
        float noise[SUMMED_IN_FLOAT], sum = 0;
        for (int k = 0; k * width < length; ++k) {
            const auto word = random[k % parts].next();
            const V tail = RandomStreams::fraction(word) / 2 + 0x1p-33f;
            store(noise + k * width, times_sign(log((1 - tail) / tail), bit_cast<V>(word << 31)));
        }
        for (int k = 0; k < length; ++k) {
            const Visit& visit = visits[start + k];
            const float earlier = field_in_first_lane(visit.earlier_field, bond, visit.earlier, spins);
            const float later = field_in_first_lane(visit.later_field, bond, visit.later, spins);
            const bool up = slope * (earlier + later) > noise[k];
            spins[visit.site] = up;
            sum += bit_cast<float>(bit_cast<uint32_t>(earlier) ^ uint32_t(!up) << 31);
        }
        log_weights[0] += sum;
    }
    for (int p = 0; p < parts; ++p) random[p].save(seeds + p * width, CHAIN_LANES);
}

const SpinKernels spin_kernels = {sweep, sweep_first_lane};

}  // namespace fastbp::FASTBP_ISA
