#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compiler/onnx/proto/model.h"

namespace ge::onnx {

// The nodes that `outputs` need, and those that `keep` asks for with what they need. Producers come
// first; a file that is sorted keeps its order. Throws on a cycle, or a name that two nodes define.
std::vector<const NodeProto*> Schedule(std::span<const NodeProto> nodes, const Names& outputs,
                                       const std::function<bool(const NodeProto&)>& keep);

}  // namespace ge::onnx
