// Mean field on a pairwise model of q states without zeros, with a variable in each lane:
//
//     q_i(x) ∝ exp(unary_i(x) + Σ_j Σ_y log f_ij(x, y) q_j(y)).
//
// Where the edges share one f, the neighbours' marginals are added up first and contracted once.
#pragma once

#include "factors/bundles.hpp"

namespace fastbp::FASTBP_ISA {

template <class Real> class PairMeanField {
    using V = Vector<Real>;
    static constexpr int width = lanes<V>;

    const Neighbourhoods& graph;
    const Bundles& edges;
    const int q, pitch;
    const int64_t padded;  // the marginals, and a row of zeros for the lanes without a neighbour
    Arena arena;
    Real *const unary, *marginals, *spare;
    V *const held, *const heard, *const sums, *const logs;

public:
    PairMeanField(const Neighbourhoods& graph, void* work)
        : graph(graph), edges(graph.edges), q(edges.states), pitch(edges.pitch), padded((graph.variables + 1) * pitch),
          arena{static_cast<char*>(work)}, unary(arena.take<Real>(padded)), marginals(arena.take<Real>(padded)),
          spare(arena.take<Real>(padded)), held(arena.take<V>(pitch)), heard(arena.take<V>(2 * q)),
          sums(arena.take<V>(2 * q)), logs(arena.take<V>(pitch)) {}

    void sweep(const Sweeps& plan, const Rows& rows, int64_t row) {
        double* const state = rows.state + row * graph.variables * q;
        read(rows.unary + row * graph.variables * q, unary), read(state, marginals);
        if (plan.schedule == PARALLEL) fill(spare + padded - pitch, pitch, Real(0));
        for (int64_t number = 0; number < plan.count; ++number) {
            Real* const into = plan.schedule == PARALLEL ? spare : marginals;
            V change{};
            for (int64_t bundle = 0; bundle < graph.bundles; ++bundle)
                change = max(update(bundle, rows.damping[row], into), change);
            if (into == spare) spare = marginals, marginals = into;
            const double residual = rows.out[row * plan.count + number] = max_of_lanes(change);
            if (plan.tol > 0 && residual <= plan.tol) break;
        }
        // Normalised in float64, or the bound on log Z would be off by their rounding.
        for (int64_t site = 0; site < graph.variables; ++site) {
            for (int x = 0; x < q; ++x) state[site * q + x] = marginals[site * pitch + x];
            normalise(q, state + site * q);
        }
    }

private:
    void read(const double* from, Real* to) const {
        fill(to, padded, Real(0));
        for (int64_t site = 0; site < graph.variables; ++site)
            for (int x = 0; x < q; ++x) to[site * pitch + x] = Real(max(from[site * q + x], -1e30));
    }

    FASTBP_INLINE V update(int64_t bundle, double damping, Real* into) {
        const int32_t* const sites = graph.sites + width * bundle;
        if (bundle + 4 < graph.bundles)
            for (int lane = 0; lane < width; ++lane) {
                const int64_t soon = int64_t(sites[4 * width + lane]) * pitch;
                prefetch(unary + soon), prefetch(marginals + soon);
            }
        gather_beliefs(unary, pitch, sites, logs);
        add_neighbours(graph.starts[bundle], graph.starts[bundle + 1]);

        V peak = logs[0], change{};
        for (int x = 1; x < q; ++x) peak = max(logs[x], peak);
        for (int x = 0; x < q; ++x) logs[x] = exp_or_zero(logs[x] - peak);
        normalise(q, logs);
        gather_beliefs(marginals, pitch, sites, held);
        for (int x = 0; x < q; ++x) {
            change = max(abs(logs[x] - held[x]), change);
            held[x] = fused(Real(1 - damping) * logs[x], splat<V>(damping), held[x]);
        }
        scatter_beliefs(into, pitch, sites, held);
        return change;
    }

    // A table is read along either axis, by the end of its edge that the neighbour is at.
    FASTBP_INLINE void add_neighbours(int64_t begin, int64_t end) {
        const bool is_table = edges.kind == TABLE;
        const int64_t entries = is_table ? int64_t(q) * q : edges.reach + 1;
        const int used = is_table ? 2 * q : q;
        const auto add = [&](const auto* w) __attribute__((always_inline)) {
            if (is_table) contract_matrix(w, q, q, heard, heard + q, sums, sums + q);
            else contract_distance(BAND, w, edges.reach, q, heard, sums);
            for (int x = 0; x < q; ++x) logs[x] += is_table ? sums[x] + sums[q + x] : sums[x];
        };
        for (int64_t slot = begin; slot < end; ++slot) {
            gather_beliefs(marginals, pitch, edges.sites + width * slot, held);
            if (slot == begin || !edges.shared) fill(heard, used, V{});
            if (is_table) {
                const V is_first = static_cast<const V*>(graph.is_first)[slot];
                for (int x = 0; x < q; ++x) heard[x] += is_first * held[x], heard[q + x] += (1 - is_first) * held[x];
            } else {
                for (int x = 0; x < q; ++x) heard[x] += held[x];
            }
            if (!edges.shared) add(static_cast<const V*>(edges.weights) + entries * slot);
        }
        if (edges.shared && begin < end) add(static_cast<const Real*>(edges.weights));
    }
};

}  // namespace fastbp::FASTBP_ISA
