#include "runtime_rt2/simd/dispatch.h"

#include <algorithm>
#include <array>
#include <string>

#include "runtime_rt2/base/error.h"

namespace rt2 {
namespace {

constexpr std::array<std::string_view, 3> kTargetNames = {"baseline", "avx2", "avx512"};

SimdTarget HighestAllowed() {
  const std::string cap = Environment("RT2_MAX_SIMD");
  if (cap.empty()) return SimdTarget::kAvx512;
  const auto* found = std::ranges::find(kTargetNames, cap);
  if (found == kTargetNames.end()) {
    throw Error(Code::kInvalidArgument, "RT2_MAX_SIMD is '{}'; use one of {}", cap,
                Join(kTargetNames));
  }
  return static_cast<SimdTarget>(found - kTargetNames.begin());
}

SimdTarget ChooseTarget() {
  const SimdTarget compiled[] = {
#ifdef RT2_HAS_AVX512
      SimdTarget::kAvx512,
#endif
#ifdef RT2_HAS_AVX2
      SimdTarget::kAvx2,
#endif
#ifdef RT2_HAS_BASELINE
      SimdTarget::kBaseline,
#endif
  };
  for (const SimdTarget target : compiled) {
    if (CpuAllows(FeatureOf(target))) return target;
  }
  throw Error(Code::kUnsupported,
              "this runtime has kernels for {}, and the CPU or RT2_MAX_SIMD allows none of them",
              Join(compiled, ", ", [](SimdTarget target) { return Name(target); }));
}

}  // namespace

bool CpuAllows(CpuFeatures features) {
  static const SimdTarget highest = HighestAllowed();
  for (const SimdTarget target : {SimdTarget::kAvx2, SimdTarget::kAvx512}) {
    if (target > highest && Includes(features, FeatureOf(target))) return false;
  }
  return Includes(DetectedCpuFeatures(), features);
}

SimdTarget ActiveSimdTarget() {
  static const SimdTarget target = ChooseTarget();
  return target;
}

std::string_view Name(SimdTarget target) { return kTargetNames[static_cast<size_t>(target)]; }

}  // namespace rt2
