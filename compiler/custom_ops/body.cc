#include "compiler/custom_ops/body.h"

#include <algorithm>
#include <utility>

#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/core/source_lines.h"
#include "compiler/lowering/core/wide_floats.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Text;

// NumPy refuses to raise an integer to a negative power, where Pow gives 0.
Value* CheckedExponent(Expansion& call, Value* exponent) {
  Builder& builder = call.builder();
  Value* flat = builder.Reshape(exponent, {Product(exponent->dims())});
  const Expr least = builder.ReadInts(builder.Reduce("ReduceMin", flat, {0}, true)).at(0);
  call.Require(LessEqual(0, least), "its body raises an integer to the negative power {}", {least});
  return exponent;
}

Value* ReplayStep(Expansion& call, const BodyStep& step, std::vector<Value*> inputs) {
  Builder& builder = call.builder();
  const Dims& sizes = step.sizes;
  if (step.op == "Input") {
    Value* input = Rounded(builder, call.input(sizes.at(0).constant().value()));
    // NumPy has no bfloat16, so the body got float32 in its place.
    return input->dtype() == DataType::kBfloat16 ? builder.Cast(input, DataType::kFloat) : input;
  }
  if (step.op == "Size") return builder.Size(sizes.at(0));
  if (step.op == "Iota") return builder.Iota(sizes.at(0));
  if (step.op == "Reshape") return builder.Reshape(inputs.at(0), sizes);
  if (step.op == "Exponent") return CheckedExponent(call, inputs.at(0));
  if (step.op == "Slice") {
    const size_t axis = sizes.at(0).constant().value();
    if (axis >= inputs.at(0)->rank())
      call.Fail(Code::kPluginFailed, "its body lacks axis {}", axis);
    return builder.Slice(inputs[0], axis, sizes.at(1), sizes.at(2), sizes.at(3));
  }
  // What is left of the sizes is the op's last input: a shape, a permutation or axes.
  if (!sizes.empty()) inputs.push_back(builder.Sizes(sizes));
  return builder.Op(step.op, std::move(inputs), step.attrs);
}

// Whether `condition` fails for each of a few sizes, of which some pass the checks. A size that is
// only sometimes wrong is left to the run, since this model may never meet the case.
bool FailsInGeneral(Expr condition, const std::vector<Check>& checks) {
  bool failed = false;
  for (const int64_t size : {2, 3, 8, 24, 97, 1024}) {
    const auto sample = [&](Expr symbol) -> Expr {
      return std::clamp(size, symbol.bounds().min, symbol.bounds().max);
    };
    const auto holds = [&](const Check& check) { return Substitute(check.condition, sample) != 0; };
    if (Substitute(condition, sample) != 0) return false;
    failed = failed || std::ranges::all_of(checks, holds);
  }
  return failed;
}

Value* Conform(Expansion& call, const PythonPart& body, Value* result, size_t port,
               const Shapes& shapes) {
  const TensorType& promised = shapes.types[port];
  result = call.builder().Cast(result, promised.dtype);
  if (!promised.dims) return result;
  const auto refuse = [&] {
    call.Fail(Code::kPluginFailed,
              "its body ({}) gives output {} the shape {}, but its shape function gives {}",
              body.where, port, ToString(result->dims()), ToString(*promised.dims));
  };
  if (result->rank() != promised.dims->size()) refuse();
  Dims dims = result->dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Expr size = (*promised.dims)[axis];
    if (size == kOpenSize) continue;
    const Expr agrees = Equal(dims[axis], size);
    if (!Provably(agrees) && FailsInGeneral(agrees, call.builder().graph().checks())) refuse();
    call.Require(agrees,
                 Text("its body gives axis {} of output {} the size {{}}, but its shape function "
                      "gives {{}}",
                      axis, port),
                 {dims[axis], size});
    dims[axis] = size;
  }
  // The promised sizes are usually simpler, which helps the readers to fuse.
  return call.builder().Reshape(result, dims);
}

}  // namespace

std::string BodyObstacle(const Trace& trace) {
  if (const Outcome* untraceable = FindOutcome(trace, Outcome::Kind::kUntraceable)) {
    return untraceable->problem;
  }
  if (std::ranges::count(trace, Outcome::Kind::kReturns, &Outcome::kind) <= 1) return "";
  return "it branches on an open size, where min, max or np.where would do\n  " +
         FindOutcome(trace, Outcome::Kind::kReturns)->problem;
}

std::vector<Value*> ReplaySteps(Expansion& call, const Outcome& outcome) {
  // Exports and the parts for an NPU keep the node's own name.
  auto* const lowering = dynamic_cast<CoreBuilder*>(&call.builder());
  const std::string name = call.node().name();
  std::vector<Value*> values;
  for (const BodyStep& step : outcome.steps) {
    if (lowering != nullptr) lowering->set_origin(WithSourceLine(name, step.line));
    std::vector<Value*> inputs;
    for (const size_t input : step.inputs) inputs.push_back(values.at(input));
    values.push_back(ReplayStep(call, step, std::move(inputs)));
  }
  if (lowering != nullptr) lowering->set_origin(name);
  std::vector<Value*> results;
  for (const size_t result : outcome.results) results.push_back(values.at(result));
  return results;
}

std::vector<Value*> ReplayBody(Expansion& call, const PythonPart& body, Trace trace,
                               const Shapes& shapes) {
  if (const Outcome* malformed = FindOutcome(trace, Outcome::Kind::kMalformed)) {
    call.Fail(Code::kPluginFailed, "its body ({}) is at fault: {}", body.where, malformed->problem);
  }
  for (Check& check : TakeRefusals(call, trace)) call.AddCheck(std::move(check));
  const Outcome& outcome = trace.front();
  if (outcome.results.size() != shapes.types.size()) {
    call.Fail(Code::kPluginFailed,
              "its body ({}) returns {} arrays, but its shape function gives {}", body.where,
              outcome.results.size(), shapes.types.size());
  }
  std::vector<Value*> results = ReplaySteps(call, outcome);
  for (size_t port = 0; port < results.size(); ++port) {
    results[port] = Conform(call, body, results[port], port, shapes);
  }
  return results;
}

}  // namespace ge
