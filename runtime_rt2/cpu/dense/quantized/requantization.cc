#include "runtime_rt2/cpu/dense/quantized/requantization.h"

#include <algorithm>

namespace rt2 {

using namespace quantized_input;

void Requantization::Prepare(const StepShapes& shapes) {
  const Operand& y = shapes.outputs[0];
  const Operand& addend = shapes.inputs[kAddend];
  dtype_ = y.dtype;
  y_ = RequireRows(y, dtype_);
  RequireDims(shapes.inputs[kXZero], DataType::kUint8, {});
  if (shapes.inputs[kXScale].present()) RequireDims(shapes.inputs[kXScale], DataType::kFloat, {});
  RequireDense(shapes.inputs[kColumnSums], DataType::kInt32, {kColumnSumCount, y_.columns});
  if (shapes.inputs[kWZero].present())
    RequireDense(shapes.inputs[kWZero], DataType::kInt8, {y_.columns});
  RequireOptionalVector(shapes.inputs[kScales], y_.columns);
  if (dtype_ != DataType::kUint8) {
    return epilogue_.Prepare({shapes.inputs.first(Epilogue::kStepInputs), shapes.outputs});
  }
  RequireOptionalVector(shapes.inputs[kBias], y_.columns);
  Require(!shapes.inputs[kAfter].present() &&
              options_.epilogue.activation.kind == ActivationKind::kNone,
          "no activation before a rounding");
  if (!addend.present()) return;
  Require(SameDims(addend, y), "an addend shaped as the output");
  addend_stride_ = RequireRows(addend, DataType::kUint8).stride;
}

void Requantization::Bind(const StepData& data) {
  data_ = &data;
  if (dtype_ == DataType::kFloat) floats_ = epilogue_.Bind(data);
}

StripTerms Requantization::TermsOf(Range columns, int32_t shift) const {
  StripTerms terms = {.columns = columns};
  const auto copy = [&]<class T>(const T* from, auto& to) {
    if (from != nullptr) std::copy_n(from + columns.begin, columns.size(), to.begin());
  };
  // Loops over whole strips become vector code, and unsigned sums wrap.
  PerColumn<uint32_t> centred_sums = {};
  copy(Facts(kCentredSum), centred_sums);
  copy(Facts(kSumOffset), terms.start);
  const auto zero = static_cast<uint32_t>(x_zero() - shift);
  for (int64_t i = 0; i < kStripWidth; ++i) terms.start[i] -= zero * centred_sums[i];

  copy(data_->input<int8_t>(kWZero), terms.w_zero);
  copy(data_->input<float>(kBias), terms.scaling.bias);
  terms.scaling.scales.fill(1);
  copy(data_->input<float>(kScales), terms.scaling.scales);
  if (const auto* x_scale = data_->input<float>(kXScale)) {
    const float factor = *x_scale;
    for (float& scale : terms.scaling.scales) scale *= factor;
  }
  return terms;
}

void Requantization::Complete(const SumStrip& sums, const StripTerms& terms, int64_t first) const {
  const ByteRowKernels& kernels = RT2_DISPATCH(kByteRowKernels);
  const int64_t column = terms.columns.begin;
  if (dtype_ == DataType::kUint8) {
    kernels.to_bytes(
        sums, terms.scaling,
        {ByteRows{data_->output<uint8_t>(0), y_.stride}.At(first, column), options_.rounding,
         ConstByteRows{data_->input<uint8_t>(kAddend), addend_stride_}.At(first, column),
         options_.residual});
  } else if (dtype_ == DataType::kFloat) {
    const Destination to = floats_.At(first, column);
    kernels.to_floats(sums, terms.scaling, to.finish, to.y);
    to.Complete(sums.rows, sums.columns);
  } else {
    // A copy of floats keeps their bits.
    const Rows y = Rows{data_->output<float>(0), y_.stride}.At(first, column);
    for (int64_t done = 0; done < sums.columns; done += kPanelWidth) {
      CopyMatrix({reinterpret_cast<const float*>(sums.At(0, done)), kPanelWidth, 1}, sums.rows,
                 std::min(kPanelWidth, sums.columns - done), y.At(0, done));
    }
  }
}

}  // namespace rt2
