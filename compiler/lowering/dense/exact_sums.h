// Where a model may notice more than rounding if a product is computed by another formula.
#pragma once

#include <string_view>

#include "compiler/ir/graph.h"

namespace ge {

// As rt2::AreSmallIntegers. Such weights give exact sums, unless a scale is folded into them.
bool HoldsSmallIntegers(const Tensor& weights);
// Whether that holds of all that a constant of a core graph is computed from.
bool IsMadeOfSmallIntegers(const Value& constant);

// An attribute of each convolution whose results are compared or rounded. It must be summed
// directly, so that ties stay ties.
inline constexpr std::string_view kDecides = "_decides";

}  // namespace ge
