#pragma once

#include <cstdint>

namespace rt2 {

// For a positive divisor and a count that is not negative.
constexpr int64_t DivideUp(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t count, int64_t unit) { return DivideUp(count, unit) * unit; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

}  // namespace rt2
