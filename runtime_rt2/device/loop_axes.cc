#include "runtime_rt2/device/loop_axes.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace rt2 {
namespace {

// An axis of the first operand, or several that have been merged into the innermost of them.
struct Axis {
  size_t source;
  int64_t size;
};

struct Axes {
  std::array<Axis, kMaxRank> items;  // Innermost first.
  size_t count = 0;
};

Axes ListAxes(const Operand& lead, uint32_t wanted, bool by_stride) {
  Axes axes;
  for (size_t axis = lead.rank(); axis-- > 0;) {
    if ((wanted >> axis & 1U) == 0 || lead.dims[axis] == 1) continue;
    size_t place = axes.count++;
    while (by_stride && place > 0 &&
           std::abs(lead.strides[axes.items[place - 1].source]) > std::abs(lead.strides[axis])) {
      axes.items[place] = axes.items[place - 1];
      --place;
    }
    axes.items[place] = {axis, lead.dims[axis]};
  }
  return axes;
}

Axes MergeAxes(const Axes& axes, std::span<const Operand> operands) {
  Axes merged;
  for (const Axis& outer : std::span(axes.items).first(axes.count)) {
    const auto continues = [&](const Operand& operand) {
      const Axis& inner = merged.items[merged.count - 1];
      int64_t span = 0;
      return !__builtin_mul_overflow(operand.strides[inner.source], inner.size, &span) &&
             operand.strides[outer.source] == span;
    };
    if (merged.count > 0 && std::ranges::all_of(operands, continues)) {
      merged.items[merged.count - 1].size *= outer.size;
    } else {
      merged.items[merged.count++] = outer;
    }
  }
  return merged;
}

}  // namespace

bool LoopAxes::Arrange(std::span<const Operand> operands, Order order, uint32_t axes) {
  const bool reorder = order == Order::kFastest;
  const Axes merged = MergeAxes(ListAxes(operands[0], axes, reorder), operands);
  rank_ = std::max<size_t>(merged.count, 2);
  sizes_[kColumnAxis] = sizes_[kRowAxis] = 1;
  for (size_t axis = 0; axis < merged.count; ++axis) sizes_[axis] = merged.items[axis].size;
  steps_.assign(operands.size() * rank_, 0);
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto size = static_cast<int64_t>(SizeOf(operands[i].dtype));
    steps_[i * rank_ + kColumnAxis] = size;
    for (size_t axis = 0; axis < merged.count; ++axis) {
      steps_[i * rank_ + axis] = operands[i].strides[merged.items[axis].source] * size;
    }
  }
  const bool square = reorder && merged.count > 1 && ChooseRowAxis();
  planes_ = 1;
  for (size_t axis = kRowAxis + 1; axis < rank_; ++axis) planes_ *= sizes_[axis];
  return square;
}

void LoopAxes::SwapAxes(size_t a, size_t b) {
  std::swap(sizes_[a], sizes_[b]);
  for (size_t first = 0; first < steps_.size(); first += rank_) {
    std::swap(steps_[first + a], steps_[first + b]);
  }
}

bool LoopAxes::ChooseRowAxis() {
  for (size_t first = 0; first < steps_.size(); first += rank_) {
    size_t nearest = kColumnAxis;
    for (size_t axis = kRowAxis; axis < rank_; ++axis) {
      const int64_t step = std::abs(steps_[first + axis]);
      if (step != 0 && step < std::abs(steps_[first + nearest])) nearest = axis;
    }
    if (nearest != kColumnAxis && sizes_[nearest] * columns() >= kSquareSide) {
      SwapAxes(kRowAxis, nearest);
      return true;
    }
  }
  // Tiny planes would cost more to visit than to process.
  if (rows() * columns() < kSquareSide) {
    SwapAxes(kRowAxis, std::max_element(&sizes_[kRowAxis], sizes_.data() + rank_) - sizes_.data());
  }
  return false;
}

}  // namespace rt2
