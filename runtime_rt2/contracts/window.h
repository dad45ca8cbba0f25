// The geometry that convolution and pooling share.
#pragma once

#include <array>
#include <cstdint>

#include "runtime_rt2/base/integers.h"
#include "runtime_rt2/contracts/operand.h"

namespace flatbuffers {
template <class T>
class Vector;
}

namespace rt2 {

namespace fb {
struct WindowAxis;
}

struct WindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  // Before the first input.
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t input_stride = 0;  // In memory.

  // The input under a tap, which may lie in the padding.
  int64_t InputAt(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - pad;
  }
  bool Holds(int64_t input) const { return input >= 0 && input < inputs; }
  // The taps of one output that fall on `cells`, and the outputs for which one tap falls inside.
  Range TapsOn(Range cells, int64_t output) const;
  Range TapsInside(int64_t output) const { return TapsOn({0, inputs}, output); }
  Range OutputsInside(int64_t tap) const;
};

struct Pixel {
  int64_t image = 0;
  std::array<int64_t, 3> at = {};
};

struct Window {
  std::array<WindowAxis, 3> axes;  // Depth, height, width.
  int64_t images = 0;
  int64_t image_stride = 0;
  int64_t channels = 0;  // Of the input.

  // Adds the sizes to kernel, stride and dilation, from the step's x, y and pads.
  void Prepare(const StepShapes& shapes);

  const WindowAxis& height() const { return axes[1]; }
  const WindowAxis& width() const { return axes[2]; }
  // Whether the depth is 1 and plays no part.
  bool flat() const {
    return axes[0].kernel == 1 && axes[0].inputs == 1 && axes[0].outputs == 1 && axes[0].pad == 0;
  }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  int64_t output_pixels() const {
    return images * axes[0].outputs * axes[1].outputs * axes[2].outputs;
  }
  Pixel OutputPixel(int64_t index) const;
  // Where one tap of an output pixel reads, or false if that is padding.
  bool Locate(const Pixel& pixel, int64_t tap, int64_t& offset) const;
};

// It has no sizes yet.
Window ReadWindow(const flatbuffers::Vector<const fb::WindowAxis*>* axes);

}  // namespace rt2
