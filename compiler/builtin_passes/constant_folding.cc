// Replaces each node whose results are known at compile time with Consts.
#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/builtin_passes/editing.h"
#include "compiler/ir/prefetch.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/ops/inference.h"
#include "compiler/passes/registry.h"

namespace ge {
namespace {

// By how much one fold may enlarge the model's constants.
constexpr double kMostGrowthBytes = 64 << 10;

bool ReadsOnlyConsts(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) {
    return input == nullptr || input->constant() != nullptr;
  });
}

double ByteCount(const Value& value) {
  auto bytes = static_cast<double>(SizeOf(value.dtype()));
  for (const Expr size : value.dims()) bytes *= static_cast<double>(size.bounds().max);
  return bytes;
}

// An input that has other readers stays, and so saves nothing.
bool KeepsFileSmall(const Node& node) {
  double growth = 0;
  for (const Value* output : node.outputs()) growth += ByteCount(*output);
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->uses().size() == 1) growth -= ByteCount(*input);
  }
  return growth <= kMostGrowthBytes;
}

// Lowering needs the integers, to multiply them as such.
bool DequantizesWeights(const Node& node) {
  return node.type() == "DequantizeLinear" && node.input(0)->rank() >= 2 &&
         SizeOf(node.input(0)->dtype()) == 1;
}

// Inference follows small integers, such as the sizes of a tensor that is no constant.
std::optional<Tensor> InferredResult(const Node& node) {
  const Value& result = *node.output();
  const std::optional<Dims> elements = node.output_count() == 1 ? result.elements() : std::nullopt;
  const std::optional<Ints> values = elements ? Constants(*elements) : std::nullopt;
  if (!values) return std::nullopt;
  return Tensor::FromInts(result.dtype(), *Constants(result.dims()), *values);
}

std::optional<std::vector<Tensor>> Results(const Node& node) {
  const auto is_typed = [](const Value* output) { return output->type().known(); };
  if (!IsFoldable(node) || !std::ranges::all_of(node.outputs(), is_typed)) return std::nullopt;
  if (const std::optional<Tensor> result = InferredResult(node)) return std::vector{*result};
  if (!ReadsOnlyConsts(node) || DequantizesWeights(node)) return std::nullopt;
  if (node.type() == "Identity") return std::vector{*node.input(0)->constant()};
  return KeepsFileSmall(node) ? Fold(node) : std::nullopt;
}

void ReplaceWithConsts(PassContext& context, Node& node, const std::vector<Tensor>& tensors) {
  std::vector<Value*> constants;
  for (const Value* output : node.outputs()) {
    const Tensor tensor = tensors[output->port()].WithFormat(output->type().format);
    constants.push_back(context.rewriter().AddConst(node.graph(), tensor, output->name()));
  }
  ReplaceAndReport(context, std::vector{&node}, constants);
}

// A constant may reveal the types of later nodes. Each is inferred again when the sweep reaches it,
// and so just once, however many of its inputs were folded.
void FoldInOneSweep(PassContext& context, const Graph& graph) {
  std::vector<bool> stale(graph.id_limit());
  VisitEach(graph.SortedOperations(), [&](Node& node) {
    if (node.removed()) return;
    if (stale[node.id()]) TryInferNode(node, OnError::kSkip);
    const std::optional<std::vector<Tensor>> tensors = Results(node);
    if (!tensors && !stale[node.id()]) return;
    for (const Value* output : node.outputs()) {
      for (const Use& use : output->uses()) stale[use.node->id()] = true;
    }
    if (tensors) ReplaceWithConsts(context, node, *tensors);
  });
}

class ConstantFolding final : public FusionBasePass {
 public:
  void Run(PassContext& context) override {
    ForEachGraph(context.graph(), [&](const Graph& graph) { FoldInOneSweep(context, graph); });
  }
};

const PassRegistrar<ConstantFolding> kPass("ConstantFolding", Phase::kBuiltinFusion, -20);

}  // namespace
}  // namespace ge
