// A Gibbs sweep over any variables, with a chain in each lane. Compiled once per instruction set.
//
//     p(x) ∝ exp(β (unary(x) + Σ factors)).
//
// A factor of weight zero costs the penalty, or at β = 1 so much that nothing outweighs it. Each
// factor enters the new log weight at the last of its variables.
#include "sampling/api.hpp"
#include "simd/math.hpp"
#include "simd/random.hpp"

namespace fastbp::FASTBP_ISA {

// One factor as a function of one variable, given the others' states in each lane.
struct Conditional {
    using V = Vector<float>;
    using Whole = Vector<int32_t>;

    const Link& link;
    const Partner* partners;
    const float* logs;
    Whole given{};  // the other end's state in a cost by distance, and else the table's entry

    static FASTBP_INLINE V real(Whole x) { return __builtin_convertvector(x, V); }

    FASTBP_INLINE Conditional(const Link& link, const Partner* partners, const float* logs, const int32_t* states)
        : link(link), partners(partners), logs(logs + link.base) {
        for (int k = 0; k < link.partners; ++k) {
            Whole state;
            memcpy(&state, states + int64_t(partners[k].site) * CHAIN_LANES, sizeof state);
            given += state * partners[k].stride;
        }
    }

    FASTBP_INLINE V cost(V distance) const {
        return min(link.power == 1 ? abs(distance) : distance * distance, splat<V>(link.cap)) * link.strength;
    }

    FASTBP_INLINE V look_up(Whole entry) const {
        int32_t entries[lanes<V>];
        memcpy(entries, &entry, sizeof entry);
        return gather<V>(logs, entries) * link.strength;
    }

    FASTBP_INLINE V at(Whole x) const { return link.power ? -cost(real(x - given)) : look_up(given + x * link.stride); }

    FASTBP_INLINE void add_to(float* scores, int count, V least) const {
        const auto add = [=](int x, V term) { store(scores + x * lanes<V>, load<V>(scores + x * lanes<V>) + term); };
        if (link.power) {
            V distance = real(given);
            for (int x = 0; x < count; ++x, distance -= 1) add(x, -cost(distance));
        } else if (link.choices && link.choices <= min(lanes<V>, 12)) {  // choosing then beats gathering
            for (int x = 0; x < count; ++x) {
                const float* row = logs + x * link.stride;
                V term = splat<V>(row[0]);
                for (int y = 1, entry = partners->stride; y < link.choices; ++y, entry += partners->stride)
                    term = given == entry ? splat<V>(row[entry]) : term;
                add(x, max(term * link.strength, least));
            }
        } else {
            for (int x = 0; x < count; ++x) add(x, max(look_up(given + x * link.stride), least));
        }
    }
};

// A state in each lane, never one that `unary` forbids. `level` is uniform in (0, 1].
static FASTBP_INLINE Vector<int32_t> draw_state(float* scores, const float* unary, int count, Vector<float> beta,
                                                Vector<float> level) {
    using V = Vector<float>;
    V peak = load<V>(scores), total{};
    for (int x = 1; x < count; ++x) peak = max(peak, load<V>(scores + x * lanes<V>));
    for (int x = 0; x < count; ++x) {
        if (unary[x] > -__builtin_inff()) total += exp(beta * (load<V>(scores + x * lanes<V>) - peak));
        store(scores + x * lanes<V>, total);
    }
    level *= total;
    Vector<int32_t> chosen{};
    for (int x = 0; x < count - 1; ++x) chosen -= load<V>(scores + x * lanes<V>) < level;
    return chosen;
}

static void sweep(const TablePlan& plan, int used, const double* betas, uint32_t* seeds, int32_t* states,
                  float* scores, double* log_weights, int64_t* broken) {
    using V = Vector<float>;
    using Whole = Vector<int32_t>;
    constexpr float forbidden = -1e20f;
    FlushSubnormals flush;
    for (int first = 0; first < used; first += lanes<V>) {
        RandomStreams random;
        random.seed(seeds + first, CHAIN_LANES);
        V beta, least, sum{};
        for (int lane = 0; lane < lanes<V>; ++lane) {
            beta[lane] = float(betas[first + lane]);
            least[lane] = betas[first + lane] == 1 ? forbidden : -plan.penalty;
            log_weights[first + lane] = 0;
        }
        Whole zeros{};
        const Link* links = plan.links;
        const Partner* partners = plan.partners;
        const float* unary = plan.unary;
        for (int64_t at = 0; at < plan.size; ++at) {
            const Site& site = plan.sites[at];
            Whole state = Whole{} + site.pinned;
            if (site.pinned < 0) {
                for (int x = 0; x < site.states; ++x) store(scores + x * lanes<V>, splat<V>(unary[x]));
                const Partner* next = partners;
                for (const Link* link = links; link < links + site.links; next += link++->partners)
                    Conditional(*link, next, plan.logs, states + first).add_to(scores, site.states, least);
                state = draw_state(scores, unary, site.states, beta, RandomStreams::fraction(random.next()) + 0x1p-32f);
            }
            int32_t* own = states + at * CHAIN_LANES + first;
            memcpy(own, &state, sizeof state);
            sum += gather<V>(unary, own);
            for (const Link* end = links + site.links; links < end; partners += links++->partners) {
                if (!links->is_last) continue;
                const V term = Conditional(*links, partners, plan.logs, states + first).at(state);
                zeros -= term < forbidden;
                sum += term < forbidden ? V{} : term;
            }
            unary += site.states;
            if (at % SUMMED_IN_FLOAT == SUMMED_IN_FLOAT - 1 || at == plan.size - 1) {
                for (int lane = 0; lane < lanes<V>; ++lane) log_weights[first + lane] += sum[lane];
                sum = V{};
            }
        }
        for (int lane = 0; lane < lanes<V>; ++lane) {
            broken[first + lane] = zeros[lane];
            log_weights[first + lane] -= double(plan.penalty) * zeros[lane];
        }
        random.save(seeds + first, CHAIN_LANES);
    }
}

const TableKernels table_kernels = {sweep};

}  // namespace fastbp::FASTBP_ISA
