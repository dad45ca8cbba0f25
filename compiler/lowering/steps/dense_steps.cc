#include "compiler/lowering/steps/dense_steps.h"

#include <cstdint>
#include <span>

#include "compiler/lowering/precision/decisions.h"
#include "runtime_rt2/encodings/int16_blocks.h"

namespace ge {

bool HasContiguousRows(const View& view) {
  return view.dims.back() == 1 || view.strides.back() == 1;
}

bool IsRows(const View& view) {
  return HasContiguousRows(view) && view.Reshaped(RowDims(view.dims)).has_value();
}

Dims RowDims(const Dims& dims) {
  return {Product(std::span(dims).first(dims.size() - 1)), dims.back()};
}

View MayBeRounded(View view, bool step_allows) {
  view.roundable =
      step_allows && view.dims.back().constant() >= 2 && view.offset == 0 && view.IsDense();
  return view;
}

bool RoundsRows(const Node& product) {
  const std::optional<WeightFormat> format = WeightFormatOf(*product.input(kWeights));
  return format && rt2::IsForInt16Products(format->encoding) && !format->transposed;
}

View OptionalInput(OpLowering& op, size_t port, const AxisOrder& order, const ViewTest& also) {
  return op.node().input(port) != nullptr ? op.DenseInput(port, order, also) : View();
}

fb::Activation ActivationStruct(const Node& node, std::string_view key) {
  const rt2::Activation activation = ActivationOf(node, key);
  return {static_cast<uint8_t>(activation.kind), activation.alpha, activation.beta};
}

flatbuffers::Offset<fb::Epilogue> EpilogueTable(OpLowering& op) {
  const fb::Activation activation = ActivationStruct(op.node());
  const bool gate = op.node().input(kAfter) != nullptr && op.node().attr<bool>("gate");
  return fb::CreateEpilogue(op.tables(), &activation, gate);
}

}  // namespace ge
