#include "compiler/lowering/steps/dense_steps.h"

#include <cstdint>
#include <span>

#include "runtime_rt2/base/text.h"
#include "runtime_rt2/cpu/dense/bfloat16.h"
#include "runtime_rt2/cpu/dense/panels.h"

namespace ge {
namespace {

void NarrowPanels(std::span<const float> panels, int64_t depth, uint16_t* pairs) {
  constexpr int64_t kWidth = rt2::kPanelWidth;
  for (const float* from = panels.data(); from != panels.data() + panels.size();
       pairs += rt2::RoundUp(depth, 2) * kWidth) {
    for (int64_t row = 0; row < depth; ++row) {
      uint16_t* to = pairs + row / 2 * 2 * kWidth + row % 2;
      for (int64_t column = 0; column < kWidth; ++column)
        to[2 * column] = rt2::FactorAsBfloat16(*from++);
    }
  }
}

}  // namespace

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

WeightSpec InAllowedPrecision(const OpLowering& op, WeightSpec panels) {
  const int64_t depth = panels.shape.end()[-2];
  // An outer product would gain nothing, and is how positions become the angles of a rotation.
  if (op.precision() != Precision::kBFloat16 || depth < 2) return panels;
  WeightSpec pairs = panels;
  pairs.dtype = DataType::kBfloat16;
  pairs.layout += rt2::Text(", {} deep", depth);
  pairs.shape.end()[-2] = rt2::DivideUp(depth, 2);
  pairs.shape.push_back(2);
  pairs.pack = [panels, depth](std::span<const Tensor> sources, std::span<std::byte> packed) {
    std::vector<float> floats(ElementCount(panels.shape));
    panels.pack(sources, std::as_writable_bytes(std::span(floats)));
    NarrowPanels(floats, depth, reinterpret_cast<uint16_t*>(packed.data()));
  };
  return pairs;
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
