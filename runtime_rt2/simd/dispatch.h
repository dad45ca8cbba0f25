// Chooses among the builds of a vector kernel.
//
// A file named *.simd.cc is compiled once for each target in OMKIT_SIMD_TARGETS (see simd.h). It
// defines a table of function pointers in that target's namespace. Other code declares the table
// and reaches the best build of it:
//
//   RT2_DECLARE_PER_TARGET(CopyKernels, kCopyKernels)     // In a header, in namespace rt2.
//   RT2_DISPATCH(kCopyKernels).transpose(...);
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime_rt2/simd/cpu_features.h"

namespace rt2 {

// The baseline is SSE4.2 on x86-64, and NEON on AArch64.
enum class SimdTarget : uint8_t { kBaseline, kAvx2, kAvx512 };

constexpr CpuFeatures FeatureOf(SimdTarget target) {
  constexpr CpuFeatures kFeatures[] = {CpuFeatures::kBaseline, CpuFeatures::kAvx2,
                                       CpuFeatures::kAvx512};
  return kFeatures[static_cast<int>(target)];
}

// Whether this CPU has them all, and none is a target above the environment variable RT2_MAX_SIMD
// (baseline, avx2 or avx512). It never changes within a process.
bool CpuAllows(CpuFeatures features);

// The best target that is compiled in and allowed.
SimdTarget ActiveSimdTarget();
std::string_view Name(SimdTarget target);

template <class Table>
const Table& ForActiveTarget(const Table* baseline, const Table* avx2, const Table* avx512) {
  const Table* const tables[] = {baseline, avx2, avx512};
  return *tables[static_cast<int>(ActiveSimdTarget())];
}

}  // namespace rt2

#ifdef RT2_HAS_BASELINE
#define RT2_BASELINE_TABLE(name) &::rt2::baseline::name
#else
#define RT2_BASELINE_TABLE(name) nullptr
#endif
#ifdef RT2_HAS_AVX2
#define RT2_AVX2_TABLE(name) &::rt2::avx2::name
#else
#define RT2_AVX2_TABLE(name) nullptr
#endif
#ifdef RT2_HAS_AVX512
#define RT2_AVX512_TABLE(name) &::rt2::avx512::name
#else
#define RT2_AVX512_TABLE(name) nullptr
#endif

#define RT2_DECLARE_PER_TARGET(Table, name) \
  namespace baseline {                      \
  extern const Table name;                  \
  }                                         \
  namespace avx2 {                          \
  extern const Table name;                  \
  }                                         \
  namespace avx512 {                        \
  extern const Table name;                  \
  }

#define RT2_DISPATCH(name)                             \
  ::rt2::ForActiveTarget<decltype(::rt2::avx2::name)>( \
      RT2_BASELINE_TABLE(name), RT2_AVX2_TABLE(name), RT2_AVX512_TABLE(name))
