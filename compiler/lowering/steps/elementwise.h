#pragma once

#include "compiler/lowering/op_lowering.h"

namespace ge {

// Lowers op.epilogue() as a step of its own.
void LowerChain(OpLowering& op);

// Writes one value to each element of a dense, row-major view.
void WriteIntegers(OpLowering& op, const Dims& values, const View& target);

void FillWithZeros(OpLowering& op, const View& target);

}  // namespace ge
