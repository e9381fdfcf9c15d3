// The loop over CSR arrays: sites one at a time, in any order. V's lanes are problems on the
// same graph. One problem takes all lanes of a short vector, since plain numbers would branch.
#pragma once

#include "ising/api.hpp"
#include "ising/rules.hpp"
#include "simd/vector.hpp"

namespace fastbp::FASTBP_ISA {

template <template <class> class Rule, class V, int Problems> class CsrLoop {
    using Real = RealOf<V>;

    static constexpr int width = Problems == 1 ? 1 : lanes<V>;

    static V read(const Real* at) { return Problems == 1 ? *at - V{} : load<V>(at); }

    struct Ports {
        int slots;
        const int32_t* source;
        const Real *fields, *couplings, *weights, *state, *old;
        Real* next;

        int degree() const { return slots; }
        bool crowded() const { return slots > UNCROWDED_DEGREE; }
        V field() const { return read(fields); }
        V coupling(int64_t k) const { return read(couplings + k * Problems); }
        V weight(int64_t k) const { return read(weights + k * Problems); }
        V incoming(int k) const { return read(state + int64_t(source[k]) * Problems); }
        V total(V value) const { return value; }
        V previous(int64_t k) const { return read(old + k * Problems); }
        void put(int64_t k, V value) const {
            if constexpr (Problems == 1) next[k] = value[0];
            else store(next + k * Problems, value);
        }
    };

public:
    static void sweep(const Csr& graph, const Job& job, const int32_t* sites, int64_t count, double* residual) {
        for (int lane = 0; lane < Problems; lane += width) {
            const Real* field = static_cast<const Real*>(job.field) + lane;
            const Real* coupling = static_cast<const Real*>(job.coupling) + lane;
            const Real* from = static_cast<const Real*>(job.state[0]) + lane;
            Real* to = static_cast<Real*>(job.state[1]) + lane;
            Real parts[lanes<V>];
            for (int k = 0; k < width; ++k) parts[k] = Real(1 - job.damping[lane + k]);
            const Step<V> step{read(parts), job.mix_probabilities};

            V largest{};
            for (int64_t turn = 0; turn < count; ++turn) {
                const int64_t site = sites[turn], slot = graph.indptr[site];
                const Ports ports{int(graph.indptr[site + 1] - slot),
                                  graph.source + slot,
                                  field + site * Problems,
                                  coupling + slot * Problems,
                                  weights_beside<Rule<V>>(job, coupling + slot * Problems),
                                  from,
                                  from + (Rule<V>::reads_edges ? slot : site) * Problems,
                                  to + (Rule<V>::writes_edges ? slot : site) * Problems};
                largest = max(largest, update<Rule>(ports, step));
            }
            store(parts, largest);
            for (int k = 0; k < width; ++k)
                residual[lane + k] = max(residual[lane + k], double(parts[k]));
        }
    }
};

}  // namespace fastbp::FASTBP_ISA
