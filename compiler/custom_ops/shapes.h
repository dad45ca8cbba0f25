// The types of a custom node's outputs, from its infer_meta or its native shape function.
#pragma once

#include <string>
#include <vector>

#include "compiler/custom_ops/custom_op.h"
#include "compiler/custom_ops/wire.h"
#include "compiler/ops/op_call.h"

namespace ge {

// In place of a size: it is known only when the op runs.
inline constexpr int64_t kOpenSize = -1;

struct Shapes {
  std::vector<TensorType> types;
  std::vector<Check> checks;
  bool needs_python = false;  // infer_meta could not be traced, and is called at run time.

  bool HasOpenSizes() const;
};

// It changes nothing, so inference commits all of the result or none.
Shapes InferShapes(const OpCall& call, const CustomOp& op);

// The first outcome of that kind, or null.
const Outcome* FindOutcome(const Trace& trace, Outcome::Kind kind);

// Takes the outcomes that raise out of `trace`, and returns what must hold in a run for one of the
// others to be right. Throws if no other is left.
std::vector<Check> TakeRefusals(const OpCall& call, Trace& trace);

}  // namespace ge
