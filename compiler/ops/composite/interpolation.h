// Reading a tensor between its elements, and outside of them.
#pragma once

#include <string_view>
#include <vector>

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

// One of the elements that each point is made of. Its index may lie outside.
struct Tap {
  Array index;
  Array weight;
};
using Taps = std::vector<Tap>;

Taps TapsAround(Array point, const InterpolationKernel& kernel);

Array IsInside(Array index, Expr size);

// Brings the indices inside, by one of SourceOf's modes or by "zeros".
Taps Bounded(Taps taps, Expr size, std::string_view mode);

// The taps of several axes as taps of the flattened axes. `inner` is the next axis, of `size`.
Taps Combined(const Taps& outer, const Taps& inner, Expr size);

}  // namespace ge::composite
