#include "runtime_rt2/cpu/general/loop_nest.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace rt2 {
namespace {

// Both sides of a transposed patch of this side fit in the first-level cache.
constexpr int64_t kSquareSide = 64;
// A patch is cut at multiples of this, so that it holds whole vectors and cache lines.
constexpr int64_t kColumnMultiple = 16;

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

void LoopNest::Reset(std::span<const Operand> operands, Order order, int64_t cost, uint32_t axes) {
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
  ChoosePatches(square, std::max<int64_t>(cost, 1));
}

void LoopNest::SwapAxes(size_t a, size_t b) {
  std::swap(sizes_[a], sizes_[b]);
  for (size_t first = 0; first < steps_.size(); first += rank_) {
    std::swap(steps_[first + a], steps_[first + b]);
  }
}

// Returns whether some operand is contiguous down the rows rather than along them.
bool LoopNest::ChooseRowAxis() {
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

void LoopNest::ChoosePatches(bool square, int64_t cost) {
  patches_ = 0;
  if (positions() == 0) return;
  const int64_t area = std::max<int64_t>(kParallelGrain / cost, 1);
  const int64_t widest = square ? std::max(kSquareSide, area / rows()) : area;
  // Patches of a row are equally wide, so that threads get equal shares.
  patch_columns_ = CeilDiv(columns(), CeilDiv(columns(), widest));
  if (patch_columns_ > kColumnMultiple) {
    patch_columns_ =
        std::min(columns(), CeilDiv(patch_columns_, kColumnMultiple) * kColumnMultiple);
  }
  const int64_t tallest = std::max(area / patch_columns_, square ? kColumnMultiple : 1);
  patch_rows_ = std::min(rows(), square ? tallest / kColumnMultiple * kColumnMultiple : tallest);
  patches_ = planes_ * CeilDiv(rows(), patch_rows_) * CeilDiv(columns(), patch_columns_);
  grain_ = std::max<int64_t>(area / (patch_rows_ * patch_columns_), 1);
}

LoopNest::Patch LoopNest::PatchAt(int64_t index) const {
  const int64_t across = CeilDiv(columns(), patch_columns_);
  const int64_t down = CeilDiv(rows(), patch_rows_);
  const int64_t column = index % across * patch_columns_;
  const int64_t row = index / across % down * patch_rows_;
  return {index / across / down, row, column, std::min(patch_rows_, rows() - row),
          std::min(patch_columns_, columns() - column)};
}

}  // namespace rt2
