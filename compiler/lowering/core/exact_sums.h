// Where a model may notice more than rounding if a product is computed by another formula.
#pragma once

#include <string_view>

#include "compiler/ir/graph.h"

namespace ge {

// As rt2::AreSmallIntegers, for all the weights or for one filter of a convolution. Such weights
// give exact sums, unless a scale is folded into them.
bool HoldsSmallIntegers(const Tensor& weights);
// Whether that holds of all that a constant of a core graph is computed from.
bool IsMadeOfSmallIntegers(const Value& constant);

// The attribute that MarkDirectSums gives to a convolution.
inline constexpr std::string_view kDirectSums = "_direct_sums";

// Whether a convolution of a rewritten core graph must not take Winograd: its results are compared
// or rounded, so that ties must stay ties, or it has handmade filters.
bool NeedsDirectSums(const Node& conv);

}  // namespace ge
