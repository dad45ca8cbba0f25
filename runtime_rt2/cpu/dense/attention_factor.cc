#include "runtime_rt2/cpu/dense/attention_factor.h"

#include <algorithm>
#include <cmath>

#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/encodings/int16_blocks.h"

namespace rt2 {
namespace {

// So much of each panel in a strip stays in the L1 cache while the rows pass by.
constexpr int64_t kPartBytes = 8192;

const MicroKernel& Float32Kernel() {
  static const MicroKernel& kernel = SelectMicroKernel(DataType::kFloat, Encoding::kPanels);
  return kernel;
}

const MicroKernel& Int16Kernel() {
  static const MicroKernel& kernel = SelectMicroKernel(DataType::kFloat, Encoding::kInt16Panels);
  return kernel;
}

constexpr int64_t kCodeLine = kPanelWidth * sizeof(int16_t);
constexpr int64_t kFloatLine = kPanelWidth * sizeof(float);

}  // namespace

AttentionFactor::Layout AttentionFactor::Plan(int64_t rows, int64_t depth, int64_t columns,
                                              bool may_round, ScratchPlan& scratch) {
  Layout layout = {scratch.Add<float>(ScratchSize({depth, RoundUp(columns, kPanelWidth)}))};
  if (!may_round) return layout;
  layout.codes =
      scratch.Add<std::byte>(ScratchSize({RoundUp(depth, 2), kCodeLine, PanelCount(columns)}));
  layout.scales = scratch.Add<float>(RoundUp(columns, kPanelWidth));
  layout.rounded_left =
      scratch.Add<std::byte>(ScratchSize({rows, SpacedStride(RoundedBytes(depth))}));
  return layout;
}

bool AttentionFactor::CanRound() { return Int16Kernel().rounds(); }

AttentionFactor::AttentionFactor(const Layout& layout, std::byte* scratch,
                                 const StridedMatrix& matrix, int64_t depth, int64_t columns,
                                 bool may_round) {
  float* floats = layout.floats.In(scratch);
  if (may_round) {
    const auto round_panel = RT2_DISPATCH(kInt16PanelKernels).round_panel;
    const AnyRows codes = {layout.codes.In(scratch), RoundUp(depth, 2) * kCodeLine};
    float* scales = layout.scales.In(scratch);
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      PackPanels(matrix.At(0, column), depth, std::min(kPanelWidth, columns - column),
                 Rows{floats, 0});
      round_panel(floats, kPanelWidth, depth, codes.row(column / kPanelWidth), scales + column);
    }
    const Tile all = Tile::Reading(scales, 0, sizeof(float));
    if (std::isfinite(RT2_DISPATCH(kFoldKernels).largest_magnitude(all, 1, columns))) {
      panels_ = {codes.data, codes.stride};
      scales_ = {BytesOf(scales), kFloatLine};
      rounded_left_ = {layout.rounded_left.In(scratch), SpacedStride(RoundedBytes(depth))};
      return;
    }
  }
  PackPanels(matrix, depth, columns, Rows{floats, depth * kPanelWidth});
  panels_ = Panels{floats, depth * kPanelWidth};
}

void AttentionFactor::TakeLeft(ConstRows a, Range rows, int64_t depth) const {
  if (!rounded()) return;
  Int16Kernel().convert_activations(a.At(rows.begin, 0), rows.size(), depth,
                                    rounded_left_.At(rows.begin, 0));
}

void AttentionFactor::Multiply(ConstRows a, int64_t rows, Range depth, Range columns, Rows c,
                               bool adds) const {
  const MicroKernel& kernel = rounded() ? Int16Kernel() : Float32Kernel();
  const int64_t line = rounded() ? kCodeLine : kFloatLine;
  // Parts end at the same places whichever rows are left out, so sums round alike.
  const int64_t part_depth = kPartBytes / line;
  int64_t begin = depth.begin;
  do {
    const int64_t end = std::min(depth.end, RoundUp(begin + 1, part_depth));
    const int64_t done = begin - depth.begin;
    const ConstAnyRows left = rounded() ? ConstAnyRows(rounded_left_.At(0, RoundedBytes(done)))
                                        : ConstAnyRows(a.At(0, done));
    kernel.multiply({.a = left,
                     .b = panels_.At(begin * line, columns.begin),
                     .b_trailer = rounded() ? scales_.At(0, columns.begin) : AnyPanels(),
                     .c = c,
                     .rows = rows,
                     .depth = end - begin,
                     .columns = columns.size(),
                     .fused = {.addend = adds ? c : Rows{}},
                     .upcoming = panels_.At(end < depth.end ? end * line : 0, columns.begin)});
    adds = true;
    begin = end;
  } while (begin < depth.end);
}

}  // namespace rt2
