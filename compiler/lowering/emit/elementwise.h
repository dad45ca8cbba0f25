#pragma once

#include "compiler/lowering/emit/chain.h"
#include "compiler/lowering/emit/op_lowering.h"

namespace ge {

void LowerChain(OpLowering& op, const Chain& chain);

// Writes one value to each element of a dense, row-major view.
void WriteIntegers(OpLowering& op, const Dims& values, const View& target);

void FillWithZeros(OpLowering& op, const View& target);

}  // namespace ge
