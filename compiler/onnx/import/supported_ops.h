#pragma once

#include <string_view>
#include <vector>

namespace ge {

struct SupportedOp {
  std::string_view domain;
  std::string_view type;
  std::string_view becomes;  // Its usual op in the graph; empty if it leaves no node.
};

// The ONNX ops that the importer knows, by domain and type.
std::vector<SupportedOp> SupportedOnnxOps();

}  // namespace ge
