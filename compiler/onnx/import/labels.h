// Classifiers end in maps and in strings, and a graph has only tensors of numbers.
#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/proto/model.h"

namespace ge::onnx {

// Edits a model of ai.onnx.ml so that those `outputs` are such tensors, and lists what they stand
// for in its metadata, as JSON:
//
//   zipmap.OUTPUT   The key of each column, for what was a list of maps.
//   labels.OUTPUT   The string for each number, for what were strings.
//
// Returns a note on each. Throws if a node would compute with the maps or the strings.
std::vector<std::string> NumberLabels(ModelProto& model, const Names& outputs);

}  // namespace ge::onnx
