#include "compiler/partition/arithmetic.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/plan/view.h"
#include "compiler/ops/core/control_flow.h"
#include "compiler/ops/expander.h"
#include "compiler/ops/liveness.h"

namespace ge {
namespace {

constexpr auto kFree = std::to_array<std::string_view>(
    {"BitCast", "BroadcastTo", "Const", "Data", "Diagonals", "Identity", "NetOutput",
     "OverlappingWindows", "ReadInts", "Reshape", "Shape", "ShapeValue", "Transpose", "Window"});

double Count(std::span<const Expr> dims) {
  double count = 1;
  for (const Expr size : dims) count *= static_cast<double>(Estimate(size));
  return count;
}

bool IsTyped(std::span<Value* const> values) {
  return std::ranges::all_of(
      values, [](const Value* value) { return value == nullptr || value->type().known(); });
}

double OfGraph(const Graph& graph) {
  double sum = 0;
  for (const Node* node : FindLiveNodes(graph).live) sum += MultiplyAdds(*node);
  return sum;
}

double OfExpansion(const Node& node) {
  Graph scratch;
  scratch.SetSymbolScope("w");
  NodeSpec spec = CopyOf(node);
  for (const Value* input : node.inputs()) {
    Value*& stand_in = spec.inputs.emplace_back();
    if (input == nullptr) continue;
    const Tensor* constant = input->constant();
    stand_in = constant != nullptr ? scratch.AddConst(*constant) : scratch.AddInput("", {});
    scratch.SetType(*stand_in, input->type(),
                    constant != nullptr ? std::nullopt : input->elements());
  }
  const std::vector<Value*> results = Expander(scratch).Replace(scratch.AddNode(std::move(spec)));
  std::vector<Value*> read;
  for (const Value* output : node.outputs()) {
    if (!output->uses().empty()) read.push_back(results[output->port()]);
  }
  scratch.SetOutputs(std::move(read));
  return OfGraph(scratch);
}

double Trips(const Node& loop) {
  const std::optional<Expr> trips = KnownScalar(loop.input(0));
  const bool runs_them_all =
      loop.input(1) == nullptr || KnownScalar(loop.subgraph(0).outputs()[0]) == Expr(1);
  return trips && runs_them_all ? std::max(Count({&*trips, 1}), 0.0) : 1;
}

}  // namespace

double MultiplyAdds(const Node& node) {
  if (node.Is("If")) return std::max(OfGraph(node.subgraph(0)), OfGraph(node.subgraph(1)));
  if (node.Is("Loop")) return Trips(node) * OfGraph(node.subgraph(0));
  if (!IsTyped(node.inputs()) || !IsTyped(node.outputs())) return 0;
  if (IsComposite(node)) return OfExpansion(node);
  if (node.output_count() == 0 || std::ranges::count(kFree, node.type()) > 0) return 0;
  const double results = Count(node.output()->dims());
  if (node.Is("Conv")) return results * Count(std::span(node.input(1)->dims()).subspan(1));
  if (node.Is("BatchMatMulV2") || node.Is("MatMulInt16"))
    return results * Count(std::span(node.input(0)->dims()).last(1));
  if (node.Is("MaxPool") || node.Is("AveragePool"))
    return results * Count(ToDims(node.attr<Ints>("kernel_shape")));
  if (node.input(0) == nullptr || node.type().starts_with("Gather")) return results;
  return std::max(results, Count(node.input(0)->dims()));
}

}  // namespace ge
