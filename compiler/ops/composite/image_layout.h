// GE's two-dimensional convolutions and pools, in the terms of the core ones.
#pragma once

#include <string_view>

#include "compiler/ops/array.h"

namespace ge::composite {

// A Conv2D follows the format of its input's desc, as in GE. Its `data_format` counts only where
// that is neither NCHW nor NHWC. Any other op follows its `data_format`.
std::string_view DataFormatOf(const Node& node);

// Makes each Conv2D keep the format of its input, whatever value it is later given to read.
void PinConvLayouts(Graph& graph);

class ImageLayout {
 public:
  explicit ImageLayout(Expansion& op);

  bool channels_last() const { return channels_last_; }
  Array ToChannelsFirst(Array x) const;
  Array FromChannelsFirst(Array y) const;
  // The height and the width in a list of four, which is ordered as the format.
  Ints Spatial(std::string_view key) const;
  Ints Pads() const;  // In ONNX's order.

 private:
  const Ints& FourOf(std::string_view key) const;

  Expansion& op_;
  bool channels_last_;
};

}  // namespace ge::composite
