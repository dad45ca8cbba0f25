// What the compiler asks of Python about custom ops, and its answers. op_messages.h declares
// both, and ge._queries takes them on the other side.
//
// A request holds no name of a node, symbol or folder, so that a cached answer serves every model.
// Its open sizes are numbered, and the terms of an answer come back over the node's own sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/custom_ops/custom_op.h"
#include "compiler/custom_ops/op_messages.h"
#include "compiler/onnx/import/import.h"

namespace ge {

// One call in a traced body. It reads earlier steps by their numbers.
struct BodyStep {
  std::string op;
  std::vector<size_t> inputs;
  Attrs attrs;
  Dims sizes;
  std::string line;
};

// One way through a traced function. Of a trace's outcomes, exactly one holds in any run.
struct Outcome {
  enum class Kind : uint8_t { kReturns, kRaises, kMalformed, kUntraceable };

  Kind kind = Kind::kReturns;
  Expr when;
  Expr exact_if = 1;    // Otherwise a size is too large for the function's float arithmetic.
  std::string problem;  // What is malformed or untraceable; for a body, also where it branched.
  Check refusal;        // The message that it raises.

  std::vector<std::vector<TensorType>> outputs;  // From infer_meta, for each port of the prototype.
  std::vector<BodyStep> steps;                   // From a body, with the steps that it returns.
  std::vector<size_t> results;
};

// Those whose condition is provably false are left out.
using Trace = std::vector<Outcome>;

// The distinct open sizes of the node's inputs, in order.
Dims OpenSizes(const Node& node);

std::vector<PythonPart> ReadRegistrations(PluginHost& host, const Plugin& plugin,
                                          std::string_view registrations);
bool SamePrototype(const Prototype& a, const Prototype& b);

// Throws unless the part's signature fits.
void CheckSignature(const PythonPart& part, const Prototype& prototype);

Trace TraceInferMeta(const PythonPart& part, const Node& node);
// By a plain call for each case, which has a value for each of OpenSizes(node).
Trace TabulateInferMeta(const PythonPart& part, const Node& node, const std::vector<Ints>& cases);
// Types and ranks, with -1 for each size that may vary.
Trace OutlineInferMeta(const PythonPart& part, const Node& node);
Trace TraceBody(const PythonPart& part, const Node& node);
// What TraceBody makes of that answer.
Trace ReadBodyTrace(std::string_view answer, const Node& node);
// Runs `compile` and `declare_launch_args`, and returns the names of the kernels declared.
std::vector<std::string> PrepareImplementation(const PythonPart& part, const Node& node,
                                               const std::string& soc_version);

using ParsedNode = message::OnnxTarget;
ParsedNode ParseOnnxNode(const PythonPart& part, const ForeignNode& node);

// For an op that runs in Python: fb::Custom::python, the tensors of one call, and the types that it
// gave its outputs.
std::string DescribePythonStep(const Prototype& prototype, const Node& node,
                               message::Function function);
std::string DescribeTensors(const OmkitCall& call);
void ReadOutputTypes(std::string_view answer, OmkitCall& call);

}  // namespace ge
