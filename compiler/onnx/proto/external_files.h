#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/proto/model.h"

namespace ge::onnx {

// The files that hold the external data of the model at `path`, whether or not an output needs it.
std::vector<std::string> ExternalFiles(const ModelProto& model, const std::string& path);

}  // namespace ge::onnx
