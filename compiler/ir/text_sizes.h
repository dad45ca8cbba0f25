// Lists of sizes in the text form, which only the ops of core graphs have as attributes:
//
//   [x[0] * x[1], floordiv(x[2] + -1, 2), 384]
#pragma once

#include <string>

#include "compiler/ir/expr.h"
#include "compiler/ir/text_scanner.h"

namespace ge {

// Unlike ToString's, the text parses, unless a formula is so long that it ends in "...".
std::string SizesText(const Dims& sizes);

// The text does not hold bounds, so a symbol has none unless it is the size of an input.
Dims ParseSizes(TextScanner& in);

}  // namespace ge
