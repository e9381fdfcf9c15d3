// Vector<Real>: the widest vector of this build, and the primitives that need
// an instruction of their own. Intrinsics appear in no other file. They are
// specialisations, since a template defined earlier would not see an overload.
#pragma once

#include "simd/scalar.hpp"

#if defined(__SSE2__)
#if !defined(__clang__)
// gcc 12 warns of the "undefined" operands in its own header.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#endif

namespace fastbp::FASTBP_ISA {

#if defined(__GNUC__)

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;  // SSE2 or NEON
#endif

template <class Real> struct VectorOf {
    typedef Real Type __attribute__((vector_size(vector_bytes)));
};
template <class Real> using Vector = typename VectorOf<Real>::Type;
using Floats = Vector<float>;
using Doubles = Vector<double>;

template <> struct Traits<Floats> {
    using Real = float;
    using Bits = Vector<uint32_t>;
};

template <> struct Traits<Doubles> {
    using Real = double;
    using Bits = Vector<uint64_t>;
};

#else
template <class Real> using Vector = Real;
#endif

#if defined(__AVX512F__)
#define FASTBP_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define FASTBP_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define FASTBP_X86(name) _mm_##name
#endif

#if defined(__GNUC__) && defined(__SSE2__)
template <> FASTBP_INLINE Floats min(Floats a, Floats b) { return FASTBP_X86(min_ps)(a, b); }
template <> FASTBP_INLINE Floats max(Floats a, Floats b) { return FASTBP_X86(max_ps)(a, b); }
template <> FASTBP_INLINE Doubles min(Doubles a, Doubles b) { return FASTBP_X86(min_pd)(a, b); }
template <> FASTBP_INLINE Doubles max(Doubles a, Doubles b) { return FASTBP_X86(max_pd)(a, b); }
#endif

#if defined(__GNUC__) && defined(__FMA__) && defined(__AVX2__)
template <> FASTBP_INLINE Floats add_product(Floats c, Floats a, Floats b) {
    return FASTBP_X86(fmadd_ps)(a, b, c);
}
template <> FASTBP_INLINE Doubles add_product(Doubles c, Doubles a, Doubles b) {
    return FASTBP_X86(fmadd_pd)(a, b, c);
}
template <> FASTBP_INLINE Floats subtract_product(Floats c, Floats a, Floats b) {
    return FASTBP_X86(fnmadd_ps)(a, b, c);
}
template <> FASTBP_INLINE Doubles subtract_product(Doubles c, Doubles a, Doubles b) {
    return FASTBP_X86(fnmadd_pd)(a, b, c);
}
#endif

#if defined(__GNUC__) && defined(__AVX512F__)
template <> FASTBP_INLINE void store_first(float* to, Floats value, int count) {
    _mm512_mask_storeu_ps(to, __mmask16((1u << count) - 1), value);
}
template <> FASTBP_INLINE void store_first(double* to, Doubles value, int count) {
    _mm512_mask_storeu_pd(to, __mmask8((1u << count) - 1), value);
}
#endif

FASTBP_INLINE void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address);
#endif
}

// Flushes subnormal results to zero while it lives. Messages that decay to zero
// pass through them, and x86 can take a hundred cycles for each.
class FlushSubnormals {
#if defined(__SSE2__)
    const unsigned saved = _mm_getcsr();

public:
    FlushSubnormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
    ~FlushSubnormals() { _mm_setcsr(saved); }
#endif
};

}  // namespace fastbp::FASTBP_ISA
