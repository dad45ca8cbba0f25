#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/op_def.h"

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

// `attrs`, and ONNX's strides, dilations, pads and auto_pad.
std::vector<AttrDef> WindowAttrs(std::vector<AttrDef> attrs);

// A list attribute of `count` numbers. An empty one stands for the least value on every axis.
Ints PerAxis(const Node& node, const char* key, size_t count, int64_t least);

// One for each axis of the node's first input after the batch and the channels.
std::vector<WindowAxis> WindowGeometry(const Node& node);

}  // namespace ge
