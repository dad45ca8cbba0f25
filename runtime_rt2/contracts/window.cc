#include "runtime_rt2/contracts/window.h"

#include <algorithm>

#include "runtime_rt2/contracts/steps.h"

namespace rt2 {
namespace {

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
  const Operand& x = shapes[contract::Transform::kX];
  const Operand& y = shapes[contract::Transform::kY];
  images = x.dims[0];
  image_stride = x.strides[0];
  channels = x.dims[4];
  for (size_t i = 0; i < axes.size(); ++i) {
    WindowAxis& axis = axes[i];
    axis.pad = shapes[contract::Sliding::kPads][i];
    axis.inputs = x.dims[i + 1];
    axis.outputs = y.dims[i + 1];
    axis.input_stride = axis.inputs > 1 ? x.strides[i + 1] : 0;
  }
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

Window ReadWindow(const flatbuffers::Vector<const fb::WindowAxis*>* axes) {
  Window window;
  for (size_t i = 0; i < window.axes.size(); ++i) {
    const fb::WindowAxis& axis = *axes->Get(i);
    window.axes[i] = {axis.kernel(), axis.stride(), axis.dilation()};
  }
  return window;
}

}  // namespace rt2
