#include "runtime_rt2/cpu/general/small_trees.h"

#include <cstdint>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

using Words = hn::ScalableTag<int32_t>;
constexpr int64_t kWordLanes = hn::MaxLanes(Words());

void Sweep(uint32_t root, std::span<const SweptBranch> branches, int64_t rows, uint32_t* places) {
  // Four vectors share the cost of reading a branch, and leave registers for its five numbers.
  constexpr int kVectors = 4;
  static_assert(SmallTreeKernels::kRowMultiple % (kVectors * kWordLanes) == 0);
  constexpr uint32_t kSign = 1U << 31U;  // Only AVX-512 compares unsigned numbers.
  const Words d;
  const auto splat = [&](uint32_t word) HWY_ATTR { return hn::Set(d, static_cast<int32_t>(word)); };
  for (int64_t row = 0; row < rows; row += kVectors * kWordLanes) {
    hn::Vec<Words> at[kVectors];
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) at[v] = splat(root);
    for (const SweptBranch& branch : branches) {
      const auto* keys = reinterpret_cast<const int32_t*>(branch.keys + row);
      const auto start = splat(branch.start) ^ splat(kSign);
      const auto length = splat(branch.length) ^ splat(kSign);
      const auto place = splat(branch.place), outside = splat(branch.outside),
                 inside = splat(branch.inside);
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto passes = hn::Lt(hn::LoadU(d, keys + (v * kWordLanes)) - start, length);
        at[v] =
            hn::IfThenElse(hn::Eq(at[v], place), hn::IfThenElse(passes, inside, outside), at[v]);
      }
    }
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(at[v], d, reinterpret_cast<int32_t*>(places + row + (v * kWordLanes)));
  }
}

}  // namespace

const SmallTreeKernels kSmallTreeKernels = {.lanes = kWordLanes, .sweep = Sweep};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
