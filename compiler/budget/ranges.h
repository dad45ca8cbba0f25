// From what a tensor held to how it is rounded.
#pragma once

#include <span>

#include "compiler/budget/calibration.h"
#include "compiler/budget/choice.h"
#include "compiler/budget/product.h"

namespace ge {

// The bytes that cover `seen`, and in which zero is exact.
ByteRange RangeFor(Interval seen);

// For the input that some products share, without its readers. A few channels are often far larger
// than the rest, and would take the whole range. So where that promises less error, part of their
// size moves into the weights, as in SmoothQuant.
QuantizerPair PairBefore(std::span<const ConstantProduct> products, const Statistics& input);

}  // namespace ge
