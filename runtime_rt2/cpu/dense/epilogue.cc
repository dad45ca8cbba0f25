#include "runtime_rt2/cpu/dense/epilogue.h"

#include <algorithm>

#include "runtime_rt2/cpu/dense/operands.h"

namespace rt2 {
namespace {

enum Input : size_t { kBias = 2, kAddend, kAfter };

int64_t StrideOfRowsLike(const Operand& y, const Operand& operand) {
  if (!operand.present()) return 0;
  Require(SameDims(operand, y), "epilogue operands shaped as the output");
  return RequireRows(operand).stride;
}

}  // namespace

Destination Destination::For(Rows y, const float* bias, const Activation& activation) {
  Destination destination = {.y = y, .finish = {.bias = bias}};
  if (activation.kind == ActivationKind::kClamp) {
    destination.finish.clamp = &activation;
  } else if (activation.kind != ActivationKind::kNone) {
    destination.activation = &activation;
  }
  return destination;
}

void Destination::Complete(int64_t rows, int64_t columns) const {
  if (activation != nullptr)
    RT2_DISPATCH(kActivationKernels).activate(*activation, rows, columns, y);
  if (!after) return;
  const RowKernels& kernels = RT2_DISPATCH(kRowKernels);
  (gate ? kernels.multiply : kernels.add)(y, after, rows, columns, y);
}

void Epilogue::Prepare(const StepShapes& shapes) {
  const Operand& y = shapes.outputs[0];
  const RowLayout layout = RequireRows(y, y.dtype);
  const bool absent = options_.activation.kind == ActivationKind::kNone &&
                      std::ranges::none_of(shapes.inputs.subspan(kBias), &Operand::present);
  Require(y.dtype == DataType::kFloat || (y.dtype == DataType::kInt32 && absent),
          "float32, or int32 with no epilogue");
  y_stride_ = layout.stride;
  RequireOptionalVector(shapes.inputs[kBias], layout.columns);
  addend_stride_ = StrideOfRowsLike(y, shapes.inputs[kAddend]);
  after_stride_ = StrideOfRowsLike(y, shapes.inputs[kAfter]);
}

Destination Epilogue::Bind(const StepData& data) const {
  Destination destination = Destination::For({data.output<float>(0), y_stride_},
                                             data.input<float>(kBias), options_.activation);
  destination.finish.addend = {data.input<float>(kAddend), addend_stride_};
  destination.after = {data.input<float>(kAfter), after_stride_};
  destination.gate = options_.gate;
  return destination;
}

}  // namespace rt2
