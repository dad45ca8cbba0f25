// The fewest loops that walk several operands over the same positions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/format/limits.h"

namespace rt2 {

// The positions form planes of rows and columns. Axes of size 1 are dropped, and axes that every
// operand steps through evenly are merged.
class LoopAxes {
 public:
  enum class Order : uint8_t {
    kRowMajor,  // Positions keep their order.
    kFastest,   // They follow the first operand's memory, in squares if another lies across it.
  };
  static constexpr uint32_t kAllAxes = ~uint32_t{0};

  // Takes the sizes of `axes` (a bit for each) from the first operand, and strides from all.
  // Returns whether some operand is contiguous down the rows rather than along them.
  bool Arrange(std::span<const Operand> operands, Order order, uint32_t axes = kAllAxes);

  // Axis 0 is the innermost. Steps are in bytes.
  size_t rank() const { return rank_; }
  int64_t size(size_t axis) const { return sizes_[axis]; }
  int64_t step(size_t operand, size_t axis) const { return steps_[operand * rank_ + axis]; }

  int64_t planes() const { return planes_; }
  int64_t rows() const { return sizes_[kRowAxis]; }
  int64_t columns() const { return sizes_[kColumnAxis]; }
  int64_t positions() const { return planes_ * rows() * columns(); }
  int64_t column_step(size_t operand) const { return step(operand, kColumnAxis); }

 protected:
  static constexpr size_t kColumnAxis = 0;
  static constexpr size_t kRowAxis = 1;
  // Both sides of a transposed square of this side fit in a first-level cache.
  static constexpr int64_t kSquareSide = 64;

 private:
  void SwapAxes(size_t a, size_t b);
  bool ChooseRowAxis();

  size_t rank_ = 0;                      // At least 2.
  std::array<int64_t, kMaxRank> sizes_;  // Innermost first.
  std::vector<int64_t> steps_;           // In bytes: [operand][axis].
  int64_t planes_ = 0;
};

}  // namespace rt2
