#include "runtime_rt2/cpu/general/boxes.h"

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

bool OverlapsAny(const Box& box, const BoxGroup* others, int64_t groups, float threshold) {
  const Floats area = Splat((box.bottom - box.top) * (box.right - box.left));
  for (const BoxGroup* group = others; group != others + groups; ++group) {
    for (int64_t i = 0; i < BoxGroup::kSize; i += kLanes) {
      const Floats top = LoadFloats(group->top + i), bottom = LoadFloats(group->bottom + i);
      const Floats left = LoadFloats(group->left + i), right = LoadFloats(group->right + i);
      // A NaN on either side makes an area NaN, and so fails the last comparison.
      const Floats height = hn::Min(bottom, Splat(box.bottom)) - hn::Max(top, Splat(box.top));
      const Floats width = hn::Min(right, Splat(box.right)) - hn::Max(left, Splat(box.left));
      const Floats common = height * width;
      const Floats share = common / (area + (bottom - top) * (right - left) - common);
      const auto meets = hn::Gt(hn::Min(height, width), Splat(0));
      if (!hn::AllFalse(kFloats, hn::And(meets, hn::Gt(share, Splat(threshold))))) return true;
    }
  }
  return false;
}

}  // namespace

const BoxKernels kBoxKernels = {.overlaps_any = OverlapsAny};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
