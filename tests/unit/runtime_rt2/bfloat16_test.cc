// The rounding of factors. Its vector form is compiled here for the baseline, so that it is tested
// on CPUs without bfloat16 instructions too.
#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>

#define RT2_TARGET tested
#ifdef __x86_64__
#define RT2_HIGHWAY_TARGET HWY_SSE4
#endif
#include "runtime_rt2/cpu/gemm/kernels/bfloat16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::tested {
namespace {

HWY_NOINLINE float Within(float x) {
  const hn::ScalableTag<float> d;
  return hn::GetLane(WithinBfloat16(d, hn::Set(d, x)));
}

}  // namespace
}  // namespace rt2::tested
HWY_AFTER_NAMESPACE();

namespace rt2 {
namespace {

TEST(Bfloat16Factor, StaysFiniteWhereACastOverflows) {
  EXPECT_EQ(Bfloat16ToFloat(FloatToBfloat16(-FLT_MAX)), -INFINITY);
  EXPECT_EQ(FactorAsBfloat16(-FLT_MAX), 0xFF7F);
  EXPECT_EQ(FactorAsBfloat16(FLT_MAX), 0x7F7F);
  EXPECT_EQ(FactorAsBfloat16(INFINITY), 0x7F80);
  EXPECT_TRUE(std::isnan(Bfloat16ToFloat(FactorAsBfloat16(std::bit_cast<float>(0x7F800001)))));
  EXPECT_EQ(FactorAsBfloat16(0x1.01p0F), 0x3F80);
  EXPECT_EQ(FactorAsBfloat16(0x1.03p0F), 0x3F82);
}

TEST(Bfloat16Factor, IsRoundedAlikeInVectors) {
  for (uint32_t upper = 0; upper <= UINT16_MAX; ++upper) {
    for (const uint32_t lower : {0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF}) {
      const auto x = std::bit_cast<float>(upper << 16U | lower);
      ASSERT_EQ(FloatToBfloat16(tested::Within(x)), FactorAsBfloat16(x)) << x;
    }
  }
}

}  // namespace
}  // namespace rt2
