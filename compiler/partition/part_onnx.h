#pragma once

#include <string>
#include <vector>

#include "compiler/partition/cut.h"

namespace ge {

// What is known of a part's ONNX model, less its bytes.
struct PartOutline {
  // A node of the part, and something about it.
  struct Remark {
    const Node* node;
    std::string text;
  };

  std::vector<Value*> inputs;    // Those of the part's that it still reads.
  std::vector<Remark> origins;   // For each ONNX node in turn, with its op.
  std::vector<Remark> failures;  // What ONNX cannot express. If there is any, there is no model.
};

// Ops that ONNX lacks are expanded, and what follows from constants is folded. Each op has
// dequantisers of its own. The bytes are made anew each time, so that few weights are in memory.
PartOutline OutlineOf(const Operations& operations, const Part& part);
void WriteOnnx(const Operations& operations, const Part& part, std::string& bytes);

}  // namespace ge
