#include "runtime_rt2/cpu/gemm/epilogue.h"

#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/gemm/rounding.h"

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
  if (epilogue.dequantization)
    RT2_DISPATCH(kEpilogueKernels).gather_columns(epilogue, columns, activation_offset, scaling_);
}

bool EpilogueStrip::NeedsSecondPass(const Epilogue& epilogue) {
  return epilogue.narrows() || !IsFused(epilogue.activation) || epilogue.after;
}

FusedEpilogue EpilogueStrip::FusedFloats(int64_t row) const {
  FusedEpilogue fused = {.bias = BytesOf(epilogue_.bias), .addend = epilogue_.addend};
  if (epilogue_.activation.kind == ActivationKind::kClamp)
    fused.clamp = {epilogue_.activation.alpha, epilogue_.activation.beta};
  return fused.At(row, columns_.begin);
}

FusedEpilogue EpilogueStrip::Fused(int64_t row) const {
  return epilogue_.dequantization ? FusedEpilogue{.bias = BytesOf(scaling_.start.data())}
                                  : FusedFloats(row);
}

void EpilogueStrip::SubtractZeroPoints(AnyRows accumulators, int64_t rows,
                                       const int32_t* activation_sums) const {
  RT2_DISPATCH(kEpilogueKernels)
      .subtract_outer_product(activation_sums, scaling_.w_zero.data(), rows, columns_.size(),
                              accumulators);
}

bool EpilogueStrip::ScalesInRegisters() const {
  if (epilogue_.dtype == DataType::kInt32) return false;
  const bool floats = epilogue_.dtype == DataType::kFloat || epilogue_.divides();
  return !floats || columns_.size() % kPanelWidth == 0;
}

ScaledOutput EpilogueStrip::Scaled(AnyRows accumulators, int64_t row) const {
  if (epilogue_.dtype == DataType::kUint8 && !epilogue_.divides()) {
    return {&scaling_,
            &epilogue_.requantization,
            {.addend = epilogue_.addend.At(row, first_byte_)},
            Output(row)};
  }
  return {&scaling_, nullptr, FusedFloats(row), epilogue_.divides() ? accumulators : Output(row)};
}

void EpilogueStrip::Finish(AnyRows accumulators, Range rows) const {
  if (!NeedsSecondPass(epilogue_)) return;
  if (epilogue_.dequantization) {
    const QuantizedBlock block = {accumulators, rows.size(), columns_.size()};
    if (epilogue_.dtype == DataType::kInt32)
      return CopyRows(accumulators, block.rows, block.columns * kAccumulatorSize,
                      Output(rows.begin));
    RT2_DISPATCH(kEpilogueKernels).scale(block, Scaled(accumulators, rows.begin));
  }
  FinishScaled(accumulators, rows);
}

void EpilogueStrip::FinishScaled(AnyRows accumulators, Range rows) const {
  const AnyRows y = Output(rows.begin);
  const Rows floats = (epilogue_.rounded || epilogue_.divides() ? accumulators : y).As<float>();
  if (!IsFused(epilogue_.activation))
    RT2_DISPATCH(kActivationKernels)
        .activate(epilogue_.activation, rows.size(), columns_.size(), floats);
  if (epilogue_.after) {
    const EpilogueKernels& kernels = RT2_DISPATCH(kEpilogueKernels);
    (epilogue_.gate ? kernels.multiply : kernels.add)(
        floats, epilogue_.after.At(rows.begin, columns_.begin), rows.size(), columns_.size(),
        floats);
  }
  if (epilogue_.divides()) {
    const Requantization& how = epilogue_.requantization;
    RT2_DISPATCH(kEpilogueKernels)
        .quantize({floats, rows.size(), columns_.size()}, how.divisor, how.rounding, y);
  }
  if (epilogue_.rounded)
    RT2_DISPATCH(kRoundingKernels).round_rows(floats, rows.size(), columns_.size(), y);
}

}  // namespace rt2
