// What Cython sees of the Gibbs samplers.
#pragma once

#include <stdint.h>

#include "dispatch.hpp"

namespace fastbp {

// The chains that run together. A spin holds a bit for each, set where it is up.
constexpr int CHAIN_LANES = 16;
// The variables whose terms of a log weight are added up in float32.
constexpr int SUMMED_IN_FLOAT = 64;

// One update of a spin. Its bonds go first to the sites that a sweep has already visited, then to the rest.
struct Visit {
    int32_t site, earlier, later;
    float earlier_field, later_field;  // if all those neighbours were down; h is in the first
};

struct Bond {
    int32_t site;
    float twice_coupling;
};

struct Site {
    int32_t states, links;
    int32_t pinned;  // its only allowed state, or -1
};

// A factor, seen from one of its variables: strength × logs[base + Σ stride × state] if `power` is
// 0, and else −strength × min(distance ^ power, cap).
struct Link {
    int32_t base, stride;
    float strength, cap;
    uint8_t partners;
    uint8_t choices;  // the states of an only partner, up to 255; or 0
    uint8_t power, is_last;
};

struct Partner {
    int32_t site, stride;
};

// Links, partners and unary terms follow one another in the order of the sites.
struct TablePlan {
    int64_t size;
    const Site* sites;
    const Link* links;
    const Partner* partners;
    const float *unary, *logs;
    float penalty;  // above the size of any finite term
};

struct SpinKernels {
    // Per lane: an inverse temperature, four words of random state, and the log weight reached.
    using Sweep = void(const Visit* visits, int64_t count, const Bond* bonds, const double* betas,
                       uint32_t* seeds, uint16_t* spins, double* log_weights);
    Sweep* sweep;
    Sweep* sweep_first_lane;
};

struct TableKernels {
    // Also the factors of weight zero. `scores` is room for a number per state and lane.
    void (*sweep)(const TablePlan& plan, int used_lanes, const double* betas, uint32_t* seeds,
                  int32_t* states, float* scores, double* log_weights, int64_t* broken);
};

FASTBP_DECLARE_TABLE(SpinKernels, spin_kernels)
FASTBP_DECLARE_TABLE(TableKernels, table_kernels)

}  // namespace fastbp
