#include "compiler/lowering/core/control_flow.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "compiler/lowering/core/rebuild.h"
#include "compiler/ops/core/control_flow.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

Expr ReadScalar(CoreBuilder& builder, Value* value, DataType dtype) {
  return builder.ReadInts(builder.Cast(builder.Reshape(value, {}), dtype))[0];
}

NodeSpec WithoutSubgraphs(const Node& node) {
  NodeSpec spec = {.type = node.type(),
                   .inputs = {node.inputs().begin(), node.inputs().end()},
                   .attrs = node.attrs(),
                   .output_count = node.output_count()};
  spec.attrs[std::string(kSubgraphsTyped)] = true;
  return spec;
}

std::vector<Value*> InlineBranch(CoreBuilder& builder, const Node& node, size_t index) {
  return Inline(builder, node.subgraph(index), node.inputs().subspan(1));
}

std::vector<Value*> BuildIf(CoreBuilder& builder, const Node& node) {
  const std::vector<SubgraphInput> inputs = BranchInputs(node);
  const Expr condition = ReadScalar(builder, node.input(0), DataType::kBool);
  if (condition.is_constant()) return InlineBranch(builder, node, condition == 0 ? 1 : 0);
  NodeSpec spec = WithoutSubgraphs(node);
  spec.inputs[0] = builder.Known(DataType::kBool, {}, {condition});
  for (const size_t index : {0, 1}) {
    try {
      spec.subgraphs.push_back(BuildCoreGraph(node.subgraph(index), inputs, builder.context()));
    } catch (const Error& error) {
      if (error.code() != Code::kShapeMismatch) throw;
      // The sizes in this branch cannot fit, which is a fault only of a run that takes it.
      builder.graph().AddCheck({index == 0 ? Not(condition) : condition, {error.what()}, {}});
      return InlineBranch(builder, node, 1 - index);
    }
  }
  return builder.Add(std::move(spec));
}

class InsideLoop {
 public:
  InsideLoop(CoreContext& context, Expr trip) : trips_(context.trips) { trips_.push_back(trip); }
  InsideLoop(const InsideLoop&) = delete;
  InsideLoop& operator=(const InsideLoop&) = delete;
  ~InsideLoop() { trips_.pop_back(); }

 private:
  Dims& trips_;
};

std::vector<Value*> BuildLoop(CoreBuilder& builder, const Node& node) {
  std::unique_ptr<Graph> body;
  InferLoopToFixpoint(node, [&](std::span<const SubgraphInput> inputs) -> const Graph& {
    // If a rank has changed, InferLoopToFixpoint is about to say so.
    const auto is_typed = [](const SubgraphInput& input) { return input.type.known(); };
    if (body == nullptr || std::ranges::all_of(inputs, is_typed)) {
      const InsideLoop inside(builder.context(), inputs[0].elements->front());
      body = BuildCoreGraph(node.subgraph(0), inputs, builder.context());
    }
    return *body;
  });
  const Value& again = *body->outputs()[0];
  if (node.input(1) != nullptr &&
      (again.dtype() != DataType::kBool || Provably(NotEqual(Product(again.dims()), 1)))) {
    throw Error(Code::kInvalidGraph, "{}: the first output of its body must be one bool, not {}",
                node.Label(), ToString(again.type()));
  }
  NodeSpec spec = WithoutSubgraphs(node);
  for (const size_t port : {0, 1}) {
    if (node.input(port) == nullptr) continue;
    const DataType dtype = port == 0 ? DataType::kInt64 : DataType::kBool;
    spec.inputs[port] = builder.Known(dtype, {}, {ReadScalar(builder, node.input(port), dtype)});
  }
  spec.subgraphs.push_back(std::move(body));
  return builder.Add(std::move(spec));
}

}  // namespace

bool HasUnbuiltSubgraphs(const Node& node) {
  return node.subgraph_count() > 0 && node.FindAttr(kSubgraphsTyped) == nullptr;
}

std::vector<Value*> BuildControlFlow(CoreBuilder& builder, const Node& node) {
  return node.type() == "If" ? BuildIf(builder, node) : BuildLoop(builder, node);
}

}  // namespace ge
