#include "runtime_rt2/simd/dot_instructions.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#else
#include "runtime_rt2/simd/dispatch.h"
#include "runtime_rt2/simd/x86_features.h"
#endif

namespace rt2 {

#ifdef __aarch64__
bool HasByteDots() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
bool HasBfloat16Dots() { return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0; }
#else
bool HasByteDots() {
  const SimdTarget target = ActiveSimdTarget();
  return (target == SimdTarget::kAvx512 && ThisCpu().avx512_vnni) ||
         (target == SimdTarget::kAvx2 && ThisCpu().avx_vnni);
}

bool HasBfloat16Dots() {
  return ActiveSimdTarget() == SimdTarget::kAvx512 && ThisCpu().avx512_bf16;
}
#endif

}  // namespace rt2
