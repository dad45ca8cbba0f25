// The two rules of a custom op's OpDef.
#pragma once

#include <vector>

#include "compiler/custom_ops/custom_op.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/inference.h"

namespace ge {

void InferCustomOp(Inference& call, const CustomOp& op);

// Takes the first of: native code, a NumPy body that traces, and Python at run time. The node has
// been inferred.
std::vector<Value*> ExpandCustomOp(Expansion& call, const CustomOp& op);

}  // namespace ge
