#include "runtime_rt2/cpu/general/indices.h"

#include "runtime_rt2/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// Blocks of a fixed size let the compiler vectorise the loops.
int64_t ScaleWithin(const int64_t* HWY_RESTRICT indices, int64_t count, int64_t size, int64_t step,
                    int64_t* HWY_RESTRICT offsets) {
  constexpr int64_t kBlock = 64;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    uint64_t signs = 0;
    for (int64_t i = 0; i < kBlock; ++i) {
      const auto index = static_cast<uint64_t>(indices[done + i]);
      signs |= index | (size - 1 - index);
      offsets[done + i] = static_cast<int64_t>(index * step);
    }
    if (static_cast<int64_t>(signs) < 0) break;
  }
  return done;
}

void CountUp(int64_t begin, int64_t end, int64_t* indices) {
  const hn::ScalableTag<int64_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; begin + lanes <= end; begin += lanes) hn::StoreU(hn::Iota(d, begin), d, indices + begin);
  for (; begin < end; ++begin) indices[begin] = begin;
}

}  // namespace

const IndexKernels kIndexKernels = {.scale_within = ScaleWithin, .count_up = CountUp};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
