// The loops over a tile of spins or edges. Compiled once per instruction set.
#include "measures/api.hpp"
#include "measures/beliefs.hpp"
#include "simd/vector.hpp"

namespace fastbp::FASTBP_ISA {
namespace {

using V = Vector<double>;

template <class Real> void apply_in_place(int function, Real* values, int64_t count) {
    for_each_vector<Real>(count, [=](auto read, auto write) {
        write(values, function == TANH ? tanh(read(values)) : atanh(read(values)));
    });
}

void apply(int function, bool is_double, void* values, int64_t count) {
    [[maybe_unused]] FlushSubnormals guard;
    if (is_double) apply_in_place(function, static_cast<double*>(values), count);
    else apply_in_place(function, static_cast<float*>(values), count);
}

// Tiles are whole vectors long. What lies past `count` is computed, and left out of the sums.
template <class Belief> FASTBP_INLINE void add_terms(int measure, const double* weight, int count, double* out, Belief belief) {
    V log_z{}, log_weight{};
    for (int at = 0; at < count; at += lanes<V>) {
        const auto terms = belief(at);
        const V share = load<V>(weight + at);
        const auto counts = lane_numbers<V>() < double(count - at);
        if (measure == TERMS) store(out + at, share * terms.log_z);
        log_z += counts ? share * terms.log_z : V{};
        log_weight += counts ? share * terms.log_weight : V{};
    }
    if (measure == SUMS) {
        out[0] += sum_of_lanes(log_z);
        out[1] += sum_of_lanes(log_weight);
    }
}

// Each of these is a long chain of latency. In a loop of its own, several vectors' chains overlap.
template <class Step> FASTBP_INLINE void stage(int count, Step step) {
    for (int at = 0; at < count; at += lanes<V>) step(at / lanes<V>, at);
}

void spins(int measure, const Spins& sites, int count, double* out) {
    [[maybe_unused]] FlushSubnormals guard;
    Odds<V> odds[TILE / lanes<V>];
    stage(count, [&](int k, int at) { odds[k] = Odds<V>(load<V>(sites.belief + at)); });
    add_terms(measure, sites.weight, count, out, [&](int at) __attribute__((always_inline)) {
        return SpinBelief<V>(load<V>(sites.belief + at), odds[at / lanes<V>], load<V>(sites.field + at));
    });
}

template <int Rule> void pairs_by(int measure, const Pairs edges, int count, double* out) {
    constexpr int vectors = TILE / lanes<V>;
    Odds<V> bond[vectors], i[vectors], j[vectors];
    V u_first[vectors], u_second[vectors];
    const bool is_tanh = Rule == TANH_BP, has_logs = is_tanh && (measure == SUMS || measure == TERMS);
    if (is_tanh) stage(edges.is_uniform ? 1 : count, [&](int k, int at) { bond[k] = Odds<V>(load<V>(edges.coupling + at)); });
    if (Rule != LOG_BP) {
        stage(count, [&](int k, int at) { i[k] = Odds<V>(load<V>(edges.first + at)); });
        stage(count, [&](int k, int at) { j[k] = Odds<V>(load<V>(edges.second + at)); });
    }
    if (has_logs) {
        stage(count, [&](int k, int at) { u_first[k] = field_of(load<V>(edges.to_first + at)); });
        stage(count, [&](int k, int at) { u_second[k] = field_of(load<V>(edges.to_second + at)); });
    }
    const auto belief = [&](int at) __attribute__((always_inline)) {
        const int k = at / lanes<V>;
        Edges<V> e{load<V>(edges.coupling + at), load<V>(edges.first + at), load<V>(edges.second + at),
                   load<V>(edges.to_first + at), load<V>(edges.to_second + at)};
        if (is_tanh) e.bond = bond[edges.is_uniform ? 0 : k];
        if (Rule != LOG_BP) e.i = i[k], e.j = j[k];
        e.u_first = has_logs ? u_first[k] : e.to_first;
        e.u_second = has_logs ? u_second[k] : e.to_second;
        PairBelief<V, Rule> pair(e);
        if (edges.adds_slack) pair.log_z += slack(e.coupling, e.first, e.second, e.u_first, e.u_second);
        return pair;
    };
    if (measure == SUMS || measure == TERMS) return add_terms(measure, edges.weight, count, out, belief);
    const double down = edges.values[0], up = edges.values[1];
    for (int at = 0; at < count; at += lanes<V>) {
        const auto pair = belief(at);
        const V* table = pair.table;
        if (measure == TABLES)
            for (int k = 0; k < 4; ++k) store(out + k * TILE + at, table[k]);
        else store(out + at, (down * down * table[0] + up * up * table[3]) + down * up * (table[1] + table[2]));
    }
}

void pairs(int measure, const Pairs& edges, int count, double* out) {
    [[maybe_unused]] FlushSubnormals guard;
    if (edges.rule == TANH_BP) pairs_by<TANH_BP>(measure, edges, count, out);
    else if (edges.rule == LOG_BP) pairs_by<LOG_BP>(measure, edges, count, out);
    else if (edges.rule == TAP) pairs_by<TAP>(measure, edges, count, out);
    else pairs_by<MEAN_FIELD>(measure, edges, count, out);
}

}  // namespace

const MeasureKernels measure_kernels = {apply, spins, pairs};

}  // namespace fastbp::FASTBP_ISA
