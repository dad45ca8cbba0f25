#include "runtime_rt2/cpu/dense/window.h"

#include <algorithm>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/cpu/dense/operands.h"

namespace rt2 {
namespace {

// With the schema's 32-bit strides and dilations, no position overflows.
constexpr int64_t kLongestAxis = int64_t{1} << 30;

// The i in [0, count) for which start + i * step lies in `cells`.
Range StepsOn(Range cells, int64_t start, int64_t step, int64_t count) {
  const auto first_at = [&](int64_t cell) {
    if (cell <= start) return int64_t{0};
    return cell > start + (count - 1) * step ? count : DivideUp(cell - start, step);
  };
  const int64_t begin = first_at(cells.begin);
  return {begin, std::max(begin, first_at(cells.end))};
}

}  // namespace

Range WindowAxis::TapsOn(Range cells, int64_t output) const {
  return StepsOn(cells, InputAt(output, 0), dilation, kernel);
}

Range WindowAxis::OutputsInside(int64_t tap) const {
  return StepsOn({0, inputs}, InputAt(0, tap), stride, outputs);
}

void Window::Prepare(const StepShapes& shapes) {
  const Operand& x = shapes.inputs[0];
  const Operand& y = shapes.outputs[0];
  Require(x.rank() == 5 && y.rank() == 5 && x.dims[0] == y.dims[0] && x.dtype == y.dtype &&
              shapes.arguments.size() >= axes.size(),
          "images of one type, and their padding");
  RequireContiguousLastAxis(x);
  images = x.dims[0];
  image_stride = x.strides[0];
  channels = x.dims[4];
  for (size_t i = 0; i < axes.size(); ++i) {
    WindowAxis& axis = axes[i];
    axis.pad = shapes.arguments[i];
    axis.inputs = x.dims[i + 1];
    axis.outputs = y.dims[i + 1];
    axis.input_stride = axis.inputs > 1 ? x.strides[i + 1] : 0;
    Require(axis.kernel >= 1 && axis.stride >= 1 && axis.dilation >= 1 && axis.pad >= 0,
            "a window of positive sizes");
    if (std::max({axis.kernel, axis.pad, axis.inputs, axis.outputs}) > kLongestAxis) {
      throw Error(Code::kLimitExceeded,
                  "convolution and pooling take at most {} cells along an axis; split the input",
                  kLongestAxis);
    }
  }
  ScratchSize({axes[0].kernel, axes[1].kernel, axes[2].kernel, std::max<int64_t>(channels, 1)});
}

Pixel Window::OutputPixel(int64_t index) const {
  Pixel pixel;
  for (size_t i = axes.size(); i-- > 0;) {
    pixel.at[i] = index % axes[i].outputs;
    index /= axes[i].outputs;
  }
  pixel.image = index;
  return pixel;
}

bool Window::Locate(const Pixel& pixel, int64_t tap, int64_t& offset) const {
  offset = pixel.image * image_stride;
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t input = axes[i].InputAt(pixel.at[i], tap % axes[i].kernel);
    if (!axes[i].Holds(input)) return false;
    offset += input * axes[i].input_stride;
    tap /= axes[i].kernel;
  }
  return true;
}

}  // namespace rt2
