#include "compiler/onnx/import/defaults.h"

#include <algorithm>

#include "compiler/ir/name_map.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {
namespace {

// Before it, every initializer had to be listed.
constexpr int64_t kFirstIrWithDefaults = 4;
// A default is stored as it is, beside what was packed or folded from it.
constexpr size_t kMostBytesOfListedWeights = size_t{64} << 10U;

std::optional<Tensor> ValueIfFeedable(const TensorProto& tensor, TensorLoader& loader) {
  try {
    Tensor value = loader.Load(tensor);
    return loader.NarrowTypeOf(value) ? std::nullopt : std::optional(std::move(value));
  } catch (const rt2::Error&) {
    return std::nullopt;  // A node that reads it will say why.
  }
}

void FitToValue(ValueInfoProto& input, const Tensor& value) {
  input.element_type = NumberOf(value.dtype());
  const Ints& shape = value.shape();
  if (!input.shape || input.shape->size() != shape.size())
    input.shape = std::vector<DimensionProto>(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*input.shape)[axis].size != shape[axis]) (*input.shape)[axis].size.reset();
  }
}

}  // namespace

std::vector<Default> FindDefaults(const ModelProto& model, std::span<const InputShape> shapes,
                                  TensorLoader& loader) {
  const GraphProto& graph = model.graph;
  NameMap<const TensorProto*> tensors;
  for (const ValueInfoProto& input : graph.inputs) tensors[input.name] = nullptr;
  for (const TensorProto& tensor : graph.initializers) {
    if (tensors.contains(tensor.name)) tensors[tensor.name] = &tensor;
  }
  for (const InputShape& shape : shapes) tensors.erase(shape.name);
  std::vector<Default> defaults;
  std::vector<const TensorProto*> listed;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!tensors.contains(input.name) || tensors[input.name] == nullptr) continue;
    defaults.push_back({input});
    listed.push_back(std::exchange(tensors[input.name], nullptr));
  }
  if (model.ir_version < kFirstIrWithDefaults) return defaults;

  const bool lists_most = 2 * listed.size() > graph.initializers.size();
  size_t bytes = 0;
  for (size_t i = 0; i < defaults.size(); ++i) {
    auto& [input, value] = defaults[i];
    value = ValueIfFeedable(*listed[i], loader);
    if (!value) continue;
    FitToValue(input, *value);
    bytes += value->byte_size();
    if (lists_most && bytes > kMostBytesOfListedWeights) {
      for (Default& weight : defaults) weight.value.reset();
      break;
    }
  }
  return defaults;
}

}  // namespace ge::onnx
