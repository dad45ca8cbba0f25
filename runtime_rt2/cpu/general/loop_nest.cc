#include "runtime_rt2/cpu/general/loop_nest.h"

#include <algorithm>

namespace rt2 {
namespace {

// A patch is cut at multiples of this, so that it holds whole vectors and cache lines.
constexpr int64_t kColumnMultiple = 16;

}  // namespace

void LoopNest::Reset(std::span<const Operand> operands, Order order, int64_t cost, uint32_t axes) {
  const bool square = Arrange(operands, order, axes);
  ChoosePatches(square, std::max<int64_t>(cost, 1), 1);
}

void LoopNest::MakePatchesTall(int64_t cost) {
  constexpr int64_t kLeastRows = 16;
  ChoosePatches(false, std::max<int64_t>(cost, 1), std::min(rows(), kLeastRows));
}

void LoopNest::ChoosePatches(bool square, int64_t cost, int64_t least_rows) {
  patches_ = 0;
  if (positions() == 0) return;
  // For a small step, the divisions below would take as long as its work.
  if (!square && planes() == 1 && std::max(positions(), cost) <= kParallelGrain &&
      positions() * cost <= kParallelGrain) {
    patches_ = 1;
    return;
  }
  const int64_t area = std::max<int64_t>(kParallelGrain / cost, 1);
  const int64_t widest =
      square ? std::max(kSquareSide, area / rows()) : std::max<int64_t>(area / least_rows, 1);
  // Patches of a row are equally wide, so that threads get equal shares.
  patch_columns_ = CeilDiv(columns(), CeilDiv(columns(), widest));
  if (patch_columns_ > kColumnMultiple) {
    patch_columns_ =
        std::min(columns(), CeilDiv(patch_columns_, kColumnMultiple) * kColumnMultiple);
  }
  const int64_t tallest = std::max(area / patch_columns_, square ? kColumnMultiple : least_rows);
  patch_rows_ = std::min(rows(), square ? tallest / kColumnMultiple * kColumnMultiple : tallest);
  patches_ = planes() * CeilDiv(rows(), patch_rows_) * CeilDiv(columns(), patch_columns_);
  grain_ = std::max<int64_t>(area / (patch_rows_ * patch_columns_), 1);
}

LoopNest::Patch LoopNest::PatchAt(int64_t index) const {
  if (patches_ == planes()) return {index, 0, 0, rows(), columns()};
  const int64_t across = CeilDiv(columns(), patch_columns_);
  const int64_t down = CeilDiv(rows(), patch_rows_);
  const int64_t column = index % across * patch_columns_;
  const int64_t row = index / across % down * patch_rows_;
  return {index / across / down, row, column, std::min(patch_rows_, rows() - row),
          std::min(patch_columns_, columns() - column)};
}

}  // namespace rt2
