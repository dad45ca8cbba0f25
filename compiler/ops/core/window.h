#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// How a Conv, MaxPool or AveragePool node slides along one spatial axis. With ceil_mode the last
// window may reach past `pad_after`; those cells never count.
struct WindowAxis {
  Expr input;
  Expr output;
  Expr pad_before;
  Expr pad_after;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
};

// One for each axis of the node's first input after the batch and the channels.
std::vector<WindowAxis> WindowGeometry(const Node& node);

}  // namespace ge
