#include "compiler/custom_ops/expansion.h"

#include <string>
#include <utility>

#include "compiler/custom_ops/body.h"
#include "compiler/custom_ops/custom_call.h"

namespace ge {
namespace {

using message::Function;
using rt2::Code;

constexpr std::string_view kWaysToImplement =
    "  - give it a NumPy body with @register_op_body;\n"
    "  - replace it with built-in ops in a DecomposePass;\n"
    "  - implement it in C or C++, and name the library in --op_library";

Callee InPython(const Expansion& call, const CustomOp& op, Function function) {
  return {.python = DescribePythonStep(op.prototype, call.node(), function)};
}

// Inference has made each size provably not negative; those are the ones that readers expect.
Shapes AsInferred(const Node& node, Shapes shapes) {
  for (size_t port = 0; port < shapes.types.size(); ++port) {
    std::optional<Dims>& dims = shapes.types[port].dims;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if ((*dims)[axis] != kOpenSize) (*dims)[axis] = node.output(port)->dims().at(axis);
    }
  }
  return shapes;
}

std::vector<Value*> Call(Expansion& call, const CustomOp& op, const Callee& callee,
                         const Shapes& shapes) {
  if (!shapes.HasOpenSizes()) return CallRun(call, op, callee, shapes.types, shapes.types);
  if (!op.native || op.native->table->infer == nullptr) {
    call.Fail(Code::kUnsupported,
              "its infer_meta ({}) leaves a size open, so no room can be made for its result. A "
              "size that depends on the data needs an infer function in C; see --op_library",
              op.where);
  }
  const std::vector<TensorType> rooms = CallInfer(call, {.native = &*op.native}, shapes.types);
  return CallRun(call, op, callee, rooms, shapes.types);
}

// Refuses an op that has nothing which this model may run.
[[noreturn]] void Refuse(const Expansion& call, const CustomOp& op, const std::string& obstacle,
                         const std::vector<std::string>& kernels) {
  const std::string ways = rt2::Text("Any of these fixes it:\n{}", kWaysToImplement);
  constexpr std::string_view kWayOut =
      "  - pass --allow_python_runtime, and deploy the model with Python.";
  if (op.body) {
    call.Fail(Code::kUnsupported,
              "its body ({}) cannot run without Python, since {}\nAny of these fixes it:\n"
              "  - use only the NumPy functions that docs/custom-ops.md lists;\n"
              "  - implement it in C or C++, and name the library in --op_library;\n{}",
              op.body->where, obstacle, kWayOut);
  }
  if (!op.implementation) {
    call.Fail(Code::kUnsupported, "its op ({}) has no implementation. {}.", op.where, ways);
  }
  if (op.implementation->Has("execute")) {
    call.Fail(Code::kUnsupported, "its execute method ({}) needs Python at run time. {};\n{}",
              op.implementation->where, ways, kWayOut);
  }
  const std::string what =
      kernels.empty() ? "has no execute method for the host"
                      : rt2::Text("launches the NPU binary '{}'", rt2::Join(kernels, "', '"));
  call.Fail(Code::kUnsupported,
            "its implementation ({}) {}, so the device 'cpu' cannot run it. {}.",
            op.implementation->where, what, ways);
}

}  // namespace

void InferCustomOp(Inference& call, const CustomOp& op) {
  Shapes shapes = InferShapes(call, op);
  for (Check& check : shapes.checks) call.AddCheck(std::move(check));
  for (size_t port = 0; port < shapes.types.size(); ++port) {
    TensorType& type = shapes.types[port];
    for (Expr& size : type.dims ? std::span(*type.dims) : std::span<Expr>()) {
      if (size == kOpenSize) size = call.NewSize();
    }
    call.SetOutput(port, type.dtype, std::move(type.dims));
  }
}

std::vector<Value*> ExpandCustomOp(Expansion& call, const CustomOp& op) {
  const std::optional<PythonPart>& methods = op.implementation;
  std::vector<std::string> kernels;
  if (methods && (methods->Has("compile") || methods->Has("declare_launch_args"))) {
    kernels = PrepareImplementation(*methods, call.node(), op.options->soc_version);
  }
  Shapes shapes = AsInferred(call.node(), InferShapes(call, op));
  if (shapes.needs_python) {
    shapes.types = CallInfer(call, InPython(call, op, Function::kInferMeta), shapes.types);
  }
  if (op.native && op.native->table->run != nullptr) {
    return Call(call, op, {.native = &*op.native}, shapes);
  }
  std::string obstacle;
  if (op.body) {
    Trace trace = TraceBody(*op.body, call.node());
    obstacle = BodyObstacle(trace);
    if (obstacle.empty()) return ReplayBody(call, *op.body, std::move(trace), shapes);
  }
  const bool executes = methods && methods->Has("execute");
  if (!op.options->allow_python_runtime || !(executes || op.body)) {
    Refuse(call, op, obstacle, kernels);
  }
  return Call(call, op, InPython(call, op, executes ? Function::kExecute : Function::kBody),
              shapes);
}

}  // namespace ge
