// The instruction sets that kernels may ask for.
#pragma once

#include <cstdint>

namespace rt2 {

// A set: combine with |.
enum class CpuFeatures : uint32_t {
  kNone = 0,
  // Each of these stands for all that Highway enables for that target.
  kBaseline = 1 << 0,  // SSE4.2 on x86-64, and NEON on AArch64.
  kAvx2 = 1 << 1,
  kAvx512 = 1 << 2,

  kAvxVnni = 1 << 3,
  kAvx512Vnni = 1 << 4,
  kAvx512Bf16 = 1 << 5,
  kNeonDot = 1 << 6,
  kNeonBf16 = 1 << 7,
  kAvx512Vbmi = 1 << 8,
};

constexpr CpuFeatures operator|(CpuFeatures a, CpuFeatures b) {
  return CpuFeatures{static_cast<uint32_t>(a) | static_cast<uint32_t>(b)};
}
constexpr bool Includes(CpuFeatures set, CpuFeatures part) { return (set | part) == set; }

// What this CPU and its operating system support. Kernels ask CpuAllows() of dispatch.h instead.
CpuFeatures DetectedCpuFeatures();

}  // namespace rt2
