// CustomCall, the internal op that becomes the runtime's custom step. Its outputs' sizes are known
// before it runs; where the user's op needs more than that, it becomes two of them.
#pragma once

#include <string>
#include <vector>

#include "compiler/custom_ops/shapes.h"
#include "compiler/ops/builder.h"

namespace ge {

// The code that a step calls: a native op's, or else a function in Python.
struct Callee {
  const NativePart* native = nullptr;
  std::string python;  // See DescribePythonStep.
};

// Asks for the outputs' sizes at run time, and returns `types` with those in place of open ones.
std::vector<TensorType> CallInfer(Expansion& call, const Callee& callee,
                                  const std::vector<TensorType>& types);

// `rooms` has the most that each size can be, and `types` says by kOpenSize which may turn out
// less.
std::vector<Value*> CallRun(Expansion& call, const CustomOp& op, const Callee& callee,
                            const std::vector<TensorType>& rooms,
                            const std::vector<TensorType>& types);

}  // namespace ge
