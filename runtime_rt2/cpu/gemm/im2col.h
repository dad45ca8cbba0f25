// A convolution's input as the activations of a GEMM: one row for each output pixel, and one column
// for each tap and channel. It is built a block at a time, never whole.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/matrix.h"

namespace rt2 {

// The channels of one group.
struct ImageGroup {
  const std::byte* data = nullptr;  // An empty image has none, yet its padding still makes patches.
  int64_t element_size = 0;
  int64_t channels = 0;
  std::byte padding = {};  // Each byte of a cell outside the image.
};

void Im2col(const Window& window, const ImageGroup& image, Range pixels, Range columns, AnyRows to);

}  // namespace rt2
