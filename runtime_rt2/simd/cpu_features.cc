#include "runtime_rt2/simd/cpu_features.h"

#include <cstdint>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace rt2 {
namespace {

using enum CpuFeatures;

[[maybe_unused]] CpuFeatures If(bool present, CpuFeatures feature) {
  return present ? feature : kNone;
}

#ifdef __x86_64__
struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// All zeros for a leaf that the CPU lacks.
Leaf Cpuid(uint32_t number, uint32_t subleaf) {
  Leaf leaf;
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

// XCR0: the registers that the operating system saves for each thread. It needs OSXSAVE.
uint32_t SavedRegisters() {
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}
constexpr uint32_t kYmmState = 0x06;
constexpr uint32_t kZmmState = 0xE0;  // With the mask registers.

bool HasAll(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

// The CPU is asked directly, because the compiler's __builtin_cpu_supports denies everything on
// vendors that it does not know.
CpuFeatures Detect() {
  const Leaf basic = Cpuid(1, 0);
  const Leaf extended = Cpuid(7, 0);
  const Leaf newer = extended.eax >= 1 ? Cpuid(7, 1) : Leaf();
  const uint32_t saved = HasAll(basic.ecx, bit_OSXSAVE) ? SavedRegisters() : 0;
  // To the compiler, SSE4.2 implies POPCNT.
  const bool sse4 = HasAll(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT);
  const bool avx2 = sse4 && HasAll(saved, kYmmState) &&
                    HasAll(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
                    HasAll(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2);
  const bool avx512 =
      avx2 && HasAll(saved, kZmmState) &&
      HasAll(extended.ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW);
  return If(sse4, kBaseline) | If(avx2, kAvx2) | If(avx512, kAvx512) |
         If(avx2 && HasAll(newer.eax, bit_AVXVNNI), kAvxVnni) |
         If(avx512 && HasAll(extended.ecx, bit_AVX512VNNI), kAvx512Vnni) |
         If(avx512 && HasAll(extended.ecx, bit_AVX512VBMI), kAvx512Vbmi) |
         If(avx512 && HasAll(newer.eax, bit_AVX512BF16), kAvx512Bf16);
}
#else
CpuFeatures Detect() {
  return kBaseline | If((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, kNeonDot) |
         If((getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0, kNeonBf16);
}
#endif

}  // namespace

CpuFeatures DetectedCpuFeatures() {
  static const CpuFeatures features = Detect();
  return features;
}

}  // namespace rt2
