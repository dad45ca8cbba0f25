// Initializers that the graph also lists as inputs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/onnx/import/import.h"
#include "compiler/onnx/proto/model.h"
#include "compiler/onnx/proto/tensor_loader.h"

namespace ge::onnx {

struct Default {
  ValueInfoProto input;         // Corrected, where it does not fit the value.
  std::optional<Tensor> value;  // Nothing for a weight, which no run is meant to feed.
};

// In the order of the inputs, and without those that `shapes` name.
std::vector<Default> FindDefaults(const ModelProto& model, std::span<const InputShape> shapes,
                                  TensorLoader& loader);

}  // namespace ge::onnx
