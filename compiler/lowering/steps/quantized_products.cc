// Lowers the quantised products, and dynamic quantisation.
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/steps/dense_steps.h"
#include "compiler/lowering/steps/images.h"
#include "runtime_rt2/encodings/int8_panels.h"

namespace ge {
namespace {

// The op's weights are [columns, depth], or a filter. Most products get them through a Transpose,
// and those are read where they lie.
struct QuantizedWeights {
  QuantizedWeights(const Node& product, int64_t groups)
      : source(product.input(kWeights)), matrices(MatricesOfFilter(*source, groups)) {
    if (source->rank() != 2 || !SwapsLastAxes(MadeBy(source, "Transpose"))) return;
    source = source->producer().input(0);
    matrices.strides = {.row_stride = matrices.shape.back(), .column_stride = 1};
  }

  const Value* source;  // Of int8, or of uint8 that stands for 128 less.
  StridedMatrices matrices;
};

View Panels(OpLowering& op, const QuantizedWeights& weights) {
  return op.Weight(WeightSpec::Packed(*weights.source, weights.matrices.strides,
                                      rt2::Encoding::kInt8Panels, DataType::kInt8,
                                      weights.matrices.shape));
}

// Plain [taps, channels].
View DepthwiseFilter(OpLowering& op, const QuantizedWeights& weights) {
  const auto [count, taps, channels] = rt2::MatrixShape::Of(weights.matrices.shape);
  WeightSpec spec = WeightSpec::Packed(*weights.source, weights.matrices.strides,
                                       rt2::Encoding::kPlain, DataType::kInt8, {taps, channels});
  if (weights.source->dtype() == DataType::kUint8) {
    spec.pack = [pack = spec.pack](std::span<const Tensor> sources, std::span<std::byte> packed) {
      pack(sources, packed);
      for (std::byte& element : packed) element ^= std::byte{0x80};
    };
  }
  return op.Weight(spec);
}

View ColumnSums(OpLowering& op, const QuantizedWeights& weights) {
  const rt2::MatrixShape shape = rt2::MatrixShape::Of(weights.matrices.shape);
  rt2::MatrixSource strides = weights.matrices.strides;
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
  return op.Weight({.sources = {weights.source, node.input(kWeightZeros), node.input(kOffsets)},
                    .layout = strides.row_stride == 1 ? "sums of rows" : "sums of columns",
                    .dtype = DataType::kInt32,
                    .shape = {rt2::kColumnSumCount, shape.count * shape.columns},
                    .pack = pack});
}

fb::Rounding RoundingStruct(const rt2::Rounding& rounding) {
  return {static_cast<uint8_t>(rounding.zero), static_cast<uint8_t>(rounding.least),
          static_cast<uint8_t>(rounding.most)};
}

flatbuffers::Offset<fb::Requantization> RequantizationTable(OpLowering& op) {
  const fb::Rounding rounding = RoundingStruct(RoundingOf(op.node()));
  const rt2::Residual terms = ResidualOf(op.node());
  const fb::Residual residual(terms.own_scale, terms.scale, terms.zero,
                              RoundingStruct(terms.rounding));
  return fb::CreateRequantization(op.tables(), EpilogueTable(op), &rounding, &residual);
}

// `shaped` gives the view of an input that is as large as x or as the result.
template <class Shaped>
std::vector<View> StepInputs(OpLowering& op, const View& weights, const View& column_sums,
                             Shaped shaped) {
  return {shaped(kX),
          weights,
          OptionalInput(op, kBias),
          shaped(kAddend),
          shaped(kAfter),
          op.Input(kXZero),
          op.Input(kXScale),
          column_sums,
          OptionalInput(op, kWeightZeros),
          OptionalInput(op, kScales)};
}

void LowerQuantizedMatMul(OpLowering& op) {
  const QuantizedWeights weights(op.node(), 1);
  const auto rows = [&](const View& view) {
    return view.present() ? op.Reshaped(view, RowDims(view.dims)) : view;
  };
  const std::vector<View> inputs =
      StepInputs(op, Panels(op, weights).At(0, 0), ColumnSums(op, weights),
                 [&](size_t port) { return rows(OptionalInput(op, port, {}, IsRows)); });
  const View y = rows(op.Output(0, {}, IsRows));
  AddDenseStep(op, fb::CreateQuantizedMatMul(op.tables(), RequantizationTable(op)), inputs, {y});
}

void LowerQuantizedConv(OpLowering& op) {
  const Sliding sliding(op.node());
  const bool depthwise = IsDepthwise(op.node());
  const QuantizedWeights weights(op.node(), depthwise ? 1 : op.node().attr<int64_t>("group"));
  const View filter = depthwise ? DepthwiseFilter(op, weights) : Panels(op, weights);
  const std::vector<View> inputs = StepInputs(
      op, filter, ColumnSums(op, weights),
      [&](size_t port) { return ImageInput(op, port, port == kX ? IsImage : IsImageRows); });
  const View y = ImageOutput(op);
  const auto window = sliding.Write(op.tables());
  AddDenseStep(op, fb::CreateQuantizedConv(op.tables(), window, RequantizationTable(op), depthwise),
               inputs, {y}, sliding.Each(&WindowAxis::pad_before));
}

// The order of the elements does not matter, so the result keeps that of the input.
void LowerDynamicQuantize(OpLowering& op) {
  const AxisOrder order = op.Input(0).Order();
  const auto flat = [&](const View& view) {
    return *view.Transposed(order).Reshaped({Product(view.dims)});
  };
  const View x = flat(op.DenseInput(0, order));
  const std::vector<View> outputs = {flat(op.Output(0, order)), op.Output(1), op.Output(2)};
  AddDenseStep(op, fb::CreateDynamicQuantize(op.tables()), {x}, outputs);
}

const OpLowerings kLowerings({{"QuantizedMatMul", LowerQuantizedMatMul},
                              {"QuantizedConv", LowerQuantizedConv},
                              {"DynamicQuantize", LowerDynamicQuantize}});

}  // namespace
}  // namespace ge
