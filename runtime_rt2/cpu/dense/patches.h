// A convolution's input as the left factor of a matrix product: one row for each output pixel,
// and one column for each tap and channel. It is built a block at a time, never whole.
#pragma once

#include <cstdint>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/matrix.h"

namespace rt2 {

// An empty image has no address, yet its padding still makes patches.
template <class T>
const T* GroupOf(const T* image, int64_t group, int64_t channels) {
  return image != nullptr ? image + group * channels : nullptr;
}

// `x` points at the first of the group's `channels`. T is float or uint8_t.
template <class T>
void GatherPatches(const Window& window, const T* x, int64_t channels, Range pixels, Range columns,
                   RowsOf<T> to, T padding = 0);

}  // namespace rt2
