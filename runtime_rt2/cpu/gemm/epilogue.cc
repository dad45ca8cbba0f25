#include "runtime_rt2/cpu/gemm/epilogue.h"

#include <algorithm>

#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/gemm/rounding.h"
#include "runtime_rt2/encodings/int8_panels.h"

namespace rt2 {
namespace {

static_assert(kQuantizedStrip == kBlockDepth, "a strip must round whole blocks");

// Any other takes too many registers.
bool IsFused(const Activation& activation) {
  return activation.kind == ActivationKind::kNone || activation.kind == ActivationKind::kClamp;
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): a product of floats must not pay for the arrays.
EpilogueStrip::EpilogueStrip(const Epilogue& epilogue, Range columns, int32_t activation_offset)
    : epilogue_(epilogue),
      columns_(columns),
      first_byte_(epilogue.rounded
                      ? RoundedBytes(columns.begin)
                      : columns.begin *
                            (epilogue.dtype == DataType::kUint8 ? 1 : kAccumulatorSize)) {
  if (epilogue.dequantization) GatherColumnTerms(*epilogue.dequantization, activation_offset);
}

bool EpilogueStrip::NeedsSecondPass(const Epilogue& epilogue) {
  return epilogue.narrows() || !IsFused(epilogue.activation) || epilogue.after;
}

void EpilogueStrip::GatherColumnTerms(const Dequantization& dequantization,
                                      int32_t activation_offset) {
  const auto gather = [&]<class T>(const T* from, auto& to, T otherwise = 0) {
    to.fill(otherwise);
    if (from != nullptr) std::copy_n(from + columns_.begin, columns_.size(), to.begin());
  };
  // Loops over whole strips become vector code, and unsigned sums wrap.
  std::array<uint32_t, kQuantizedStrip> centred_sums;
  gather(dequantization.column_sums.row(kCentredSum), centred_sums);
  gather(dequantization.column_sums.row(kSumOffset), start_);
  const auto zero = static_cast<uint32_t>(dequantization.x_zero - activation_offset);
  for (int64_t i = 0; i < kQuantizedStrip; ++i) start_[i] -= zero * centred_sums[i];

  gather(dequantization.w_zero, w_zero_);
  gather(epilogue_.bias, scaling_.bias);
  gather(dequantization.scales, scaling_.scales, 1.0F);
  const float x_scale = dequantization.x_scale;
  for (float& scale : scaling_.scales) scale *= x_scale;
}

FusedEpilogue EpilogueStrip::FusedFloats(int64_t row) const {
  FusedEpilogue fused = {.bias = BytesOf(epilogue_.bias), .addend = epilogue_.addend};
  if (epilogue_.activation.kind == ActivationKind::kClamp)
    fused.clamp = {epilogue_.activation.alpha, epilogue_.activation.beta};
  return fused.At(row, columns_.begin);
}

FusedEpilogue EpilogueStrip::Fused(int64_t row) const {
  return epilogue_.dequantization ? FusedEpilogue{.bias = BytesOf(start_.data())}
                                  : FusedFloats(row);
}

void EpilogueStrip::SubtractZeroPoints(AnyRows accumulators, int64_t rows,
                                       const int32_t* activation_sums) const {
  RT2_DISPATCH(kEpilogueKernels)
      .subtract_outer_product(activation_sums, w_zero_.data(), rows, columns_.size(), accumulators);
}

void EpilogueStrip::Finish(AnyRows accumulators, Range rows) const {
  if (!NeedsSecondPass(epilogue_)) return;
  const AnyRows y = Output(rows.begin);
  if (epilogue_.dequantization) {
    const EpilogueKernels& kernels = RT2_DISPATCH(kEpilogueKernels);
    const QuantizedBlock block = {accumulators, rows.size(), columns_.size()};
    if (epilogue_.dtype == DataType::kInt32)
      return CopyRows(accumulators, block.rows, block.columns * kAccumulatorSize, y);
    if (epilogue_.dtype == DataType::kUint8) {
      return kernels.requantize(block, scaling_,
                                {y, epilogue_.rounding,
                                 epilogue_.addend.At(rows.begin, first_byte_), epilogue_.residual});
    }
    kernels.dequantize(block, scaling_, FusedFloats(rows.begin), y);
  }
  const Rows floats = (epilogue_.rounded ? accumulators : y).As<float>();
  if (!IsFused(epilogue_.activation))
    RT2_DISPATCH(kActivationKernels)
        .activate(epilogue_.activation, rows.size(), columns_.size(), floats);
  if (epilogue_.after) {
    const EpilogueKernels& kernels = RT2_DISPATCH(kEpilogueKernels);
    (epilogue_.gate ? kernels.multiply : kernels.add)(
        floats, epilogue_.after.At(rows.begin, columns_.begin), rows.size(), columns_.size(),
        floats);
  }
  if (epilogue_.rounded)
    RT2_DISPATCH(kRoundingKernels).round_rows(floats, rows.size(), columns_.size(), y);
}

}  // namespace rt2
