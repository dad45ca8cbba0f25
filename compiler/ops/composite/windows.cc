#include "compiler/ops/composite/windows.h"

#include <utility>

#include "compiler/ops/core/window.h"

namespace ge::composite {

// Each takes a few nodes.
constexpr int64_t kMaxTaps = 4096;

Array Covered(Array x, const ArrayLike& fill) {
  if (x.rank() < 3)
    x.op().Fail(Code::kShapeMismatch, "x needs a batch, channels and a spatial axis");
  int64_t axis = 2;
  for (const WindowAxis& window : WindowGeometry(x.op().node())) {
    const Expr reach =
        ((window.output - 1) * window.stride) + (Expr(window.kernel - 1) * window.dilation) + 1;
    x = x.Pad(axis++, window.pad_before, reach - window.pad_before - window.input, fill);
  }
  return x;
}

Arrays WindowTaps(Array x, const ArrayLike& fill) {
  Arrays taps = {Covered(x, fill)};
  int64_t axis = 2;
  for (const WindowAxis& window : WindowGeometry(x.op().node())) {
    if (window.kernel > kMaxTaps / std::ssize(taps)) {
      x.op().Fail(Code::kLimitExceeded, "its window may have at most {} elements", kMaxTaps);
    }
    for (const Array& tap : std::exchange(taps, {})) {
      for (int64_t i = 0; i < window.kernel; ++i) {
        taps.push_back(tap.Slice(axis, i * window.dilation, window.output, window.stride));
      }
    }
    ++axis;
  }
  return taps;
}

}  // namespace ge::composite
