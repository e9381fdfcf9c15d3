// The instruction sets that each family of kernels is built for (see setup.py).
#pragma once

namespace fastbp {

// In the order of NAMES in fastbp/kernels/isa.pyx.
enum InstructionSet { BASELINE, AVX2, AVX512 };

inline InstructionSet best_instruction_set() {
#if defined(FASTBP_X86_BUILDS)
    // These also check that the operating system saves the registers.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return BASELINE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return avx512 ? AVX512 : AVX2;
#else
    return BASELINE;
#endif
}

}  // namespace fastbp

// Declares each build's function table `name`, and `name_for(instruction set)`.
#if defined(FASTBP_X86_BUILDS)
#define FASTBP_DECLARE_TABLE(Table, name)                                                 \
    namespace baseline { extern const Table name; }                                       \
    namespace avx2 { extern const Table name; }                                           \
    namespace avx512 { extern const Table name; }                                         \
    static inline const Table* name##_for(int isa) {                                      \
        return isa == AVX512 ? &avx512::name : isa == AVX2 ? &avx2::name : &baseline::name; \
    }
#else
#define FASTBP_DECLARE_TABLE(Table, name)           \
    namespace baseline { extern const Table name; } \
    static inline const Table* name##_for(int) { return &baseline::name; }
#endif
