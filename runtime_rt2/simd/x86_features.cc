#include "runtime_rt2/simd/x86_features.h"

#ifdef __x86_64__
#include <cpuid.h>

#include <cstdint>

namespace rt2 {
namespace {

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

X86Features Detect() {
  const Leaf basic = Cpuid(1, 0);
  const Leaf extended = Cpuid(7, 0);
  const Leaf newer = extended.eax >= 1 ? Cpuid(7, 1) : Leaf();
  const uint32_t saved = HasAll(basic.ecx, bit_OSXSAVE) ? SavedRegisters() : 0;
  X86Features cpu;
  // To the compiler, SSE4.2 implies POPCNT.
  cpu.sse4 = HasAll(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT);
  cpu.avx2 = cpu.sse4 && HasAll(saved, kYmmState) &&
             HasAll(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
             HasAll(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2);
  cpu.avx512 = cpu.avx2 && HasAll(saved, kZmmState) &&
               HasAll(extended.ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW);
  cpu.avx_vnni = cpu.avx2 && HasAll(newer.eax, bit_AVXVNNI);
  cpu.avx512_vnni = cpu.avx512 && HasAll(extended.ecx, bit_AVX512VNNI);
  cpu.avx512_bf16 = cpu.avx512 && HasAll(newer.eax, bit_AVX512BF16);
  return cpu;
}

}  // namespace

const X86Features& ThisCpu() {
  static const X86Features cpu = Detect();
  return cpu;
}

}  // namespace rt2
#endif
