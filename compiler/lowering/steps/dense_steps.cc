#include "compiler/lowering/steps/dense_steps.h"

#include <cstdint>
#include <span>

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

View OptionalInput(OpLowering& op, size_t port, const AxisOrder& order, const ViewTest& also) {
  return op.node().input(port) != nullptr ? op.DenseInput(port, order, also) : View();
}

StridedMatrices MatricesOfFilter(const Value& filter, int64_t groups) {
  const Ints dims = *Constants(filter.dims());
  const int64_t outputs = dims[0] / groups;
  const int64_t taps = ElementCount(Ints(dims.begin() + 2, dims.end()));
  const int64_t depth = taps * dims[1];
  return {{groups, depth, outputs},
          {.matrix_stride = outputs * depth,
           .row_stride = taps,
           .column_stride = depth,
           .taps = taps,
           .tap_stride = 1}};
}

rt2::Encoding AllowedEncoding(const OpLowering& op, int64_t depth) {
  // An outer product would gain nothing, and is how positions become the angles of a rotation.
  return op.precision() == Precision::kBFloat16 && depth >= 2 ? rt2::Encoding::kBfloat16Panels
                                                              : rt2::Encoding::kPanels;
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
