// Lowers the quantised products, and dynamic quantisation.
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/steps/bytes.h"
#include "compiler/lowering/steps/dense_steps.h"
#include "compiler/lowering/steps/encoded_weights.h"
#include "compiler/lowering/steps/images.h"
#include "runtime_rt2/encodings/int8_panels.h"

namespace ge {
namespace {

// The codes are int8, or uint8 that stands for 128 less.
const Value* CodesOf(const Node& product) {
  return product.input(kWeights)->producer().input(kCodes);
}

View Weights(OpLowering& op) {
  WeightSpec spec = EncodedSpec(*op.node().input(kWeights));
  // A depthwise filter is plain, and only the panels shift by themselves.
  if (spec.encoding == rt2::Encoding::kPlain && CodesOf(op.node())->dtype() == DataType::kUint8) {
    spec.pack = [pack = spec.pack](std::span<const Tensor> sources, std::span<std::byte> packed) {
      pack(sources, packed);
      for (std::byte& element : packed) element ^= std::byte{0x80};
    };
  }
  return op.Weight(spec);
}

View ColumnSums(OpLowering& op) {
  const WeightFormat format = WeightFormatOf(*op.node().input(kWeights)).value();
  const rt2::MatrixShape shape = rt2::MatrixShape::Of(format.shape);
  rt2::MatrixSource strides = format.strides;
  // A sum may take a filter's rows in the order in which they lie.
  if (std::exchange(strides.taps, 1) > 1) strides.row_stride = 1;
  const auto pack = [=](std::span<const Tensor> sources, std::span<std::byte> packed) {
    const auto numbers = [](const Tensor& source) {
      return source.dtype() != DataType::kUndefined ? source.ToInts() : Ints();
    };
    rt2::ComputeColumnSums(MatricesIn(sources[0], strides), shape, numbers(sources[1]),
                           numbers(sources[2]), reinterpret_cast<int32_t*>(packed.data()));
  };
  const Node& node = op.node();
  return op.Weight({.sources = {CodesOf(node), node.input(kWeightZeros), node.input(kOffsets)},
                    .layout = strides.row_stride == 1 ? "sums of rows" : "sums of columns",
                    .dtype = DataType::kInt32,
                    .shape = {rt2::kColumnSumCount, shape.count * shape.columns},
                    .pack = pack});
}

flatbuffers::Offset<fb::Requantization> RequantizationTable(OpLowering& op) {
  const Node& node = op.node();
  const fb::Rounding rounding = RoundingStruct(RoundingOf(node));
  const fb::Residual residual = ResidualStruct(ResidualOf(node));
  const auto epilogue = EpilogueTable(op);
  const auto table = WriteByteTable(op);
  return fb::CreateRequantization(op.tables(), epilogue, &rounding, &residual, table,
                                  table.IsNull() ? 0 : ResidualOf(node).own_zero, DivisorOf(node));
}

// `shaped` gives the view of an input that is as large as x or as the result.
template <class Shaped>
StepOperands StepInputs(OpLowering& op, Shaped shaped) {
  using Step = contract::QuantizedProduct;
  return {{Step::kX, shaped(kX)},
          {Step::kW, Weights(op)},
          {Step::kBias, OptionalInput(op, kBias)},
          {Step::kAddend, shaped(kAddend)},
          {Step::kAfter, shaped(kAfter)},
          {Step::kXZero, op.Input(kXZero)},
          {Step::kXScale, op.Input(kXScale)},
          {Step::kColumnSums, ColumnSums(op)},
          {Step::kWZero, OptionalInput(op, kWeightZeros)},
          {Step::kScales, OptionalInput(op, kScales)}};
}

void LowerQuantizedMatMul(OpLowering& op) {
  const auto rows = [&](const View& view) {
    return view.present() ? op.Reshaped(view, RowDims(view.dims)) : view;
  };
  StepOperands operands =
      StepInputs(op, [&](size_t port) { return rows(OptionalInput(op, port, {}, IsRows)); });
  operands.Add({contract::QuantizedMatMul::kY, rows(op.Output(0, {}, IsRows))});
  op.AddStep(fb::CreateQuantizedMatMul(op.tables(), RequantizationTable(op)), std::move(operands));
}

void LowerQuantizedConv(OpLowering& op) {
  const Sliding sliding(op.node());
  const bool depthwise = IsDepthwise(op.node());
  StepOperands operands = StepInputs(
      op, [&](size_t port) { return ImageInput(op, port, port == kX ? IsImage : IsImageRows); });
  operands.Add({contract::QuantizedConv::kY, ImageOutput(op)});
  operands.Add({contract::QuantizedConv::kPads, sliding.Each(&WindowAxis::pad_before)});
  const auto window = sliding.Write(op.tables());
  op.AddStep(fb::CreateQuantizedConv(op.tables(), window, RequantizationTable(op), depthwise),
             std::move(operands));
}

// The order of the elements does not matter, so the result keeps that of the input.
void LowerDynamicQuantize(OpLowering& op) {
  using Step = contract::DynamicQuantize;
  const AxisOrder order = op.Input(0).Order();
  const auto flat = [&](const View& view) {
    return *view.Transposed(order).Reshaped({Product(view.dims)});
  };
  const View x = flat(op.DenseInput(0, order));
  op.AddStep(fb::CreateDynamicQuantize(op.tables()), {{Step::kX, x},
                                                      {Step::kY, flat(op.Output(0, order))},
                                                      {Step::kScale, op.Output(1)},
                                                      {Step::kZero, op.Output(2)}});
}

const OpLowerings kLowerings({{"QuantizedMatMul", LowerQuantizedMatMul},
                              {"QuantizedConv", LowerQuantizedConv},
                              {"DynamicQuantize", LowerDynamicQuantize}});

}  // namespace
}  // namespace ge
