// The inner loop of non-maximum suppression.
#pragma once

#include <cstdint>

#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

struct Box {
  float top, left, bottom, right;
};

// The same for several boxes. One that is all zeros overlaps nothing.
struct BoxGroup {
  static constexpr int64_t kSize = 16;

  float top[kSize], left[kSize], bottom[kSize], right[kSize];
};

struct BoxKernels {
  // Whether the intersection over union with any of the others exceeds the threshold.
  bool (*overlaps_any)(const Box& box, const BoxGroup* others, int64_t groups, float threshold);
};
RT2_DECLARE_PER_TARGET(BoxKernels, kBoxKernels)

}  // namespace rt2
