// Reading a tensor between its elements, and outside of them.
#pragma once

#include <string_view>

#include "compiler/ops/array.h"

namespace ge::composite {

// Which of `size` elements stands at each integer position, inside or out. The mode is one of
// Pad's: edge, wrap, reflect or symmetric.
Array SourceOf(Array position, Expr size, std::string_view mode);

// The weight of an element at some distance from the point that is read.
struct InterpolationKernel {
  bool cubic = false;
  double cubic_coefficient = -0.75;

  int64_t radius() const { return cubic ? 2 : 1; }
  Array operator()(Array distance) const;
};

// The elements that some points are made of. Both arrays are [taps, points...]. Until they are
// Bounded, the indices are floats, and may lie outside.
struct Taps {
  Array index;
  Array weight;

  Taps Reshape(const Dims& points) const;
};

Taps TapsAround(Array point, const InterpolationKernel& kernel);

// Brings the indices inside, by one of SourceOf's modes or by "zeros".
Taps Bounded(Taps taps, Expr size, std::string_view mode);

// The taps of several axes as taps of the flattened axes. `inner` is the next axis, of `size`.
Taps Combined(const Taps& outer, const Taps& inner, Expr size);

// The sum, or the greatest, of each point's weighted elements along that axis of x. The points have
// the rank of x, and their other axes broadcast.
Array Sampled(Array x, int64_t axis, const Taps& taps, bool maximum = false);

}  // namespace ge::composite
