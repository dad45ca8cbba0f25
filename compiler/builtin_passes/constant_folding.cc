// Replaces each node whose results are known at compile time with Consts.
#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/builtin_passes/editing.h"
#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/wide_floats.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/ops/inference.h"
#include "compiler/passes/registry.h"

namespace ge {
namespace {

// By how much one fold may enlarge the model's constants.
constexpr double kMaxGrowthBytes = 64 << 10;

double ByteCount(const Value& value) {
  auto bytes = static_cast<double>(SizeOf(value.dtype()));
  for (const Expr size : value.dims()) bytes *= static_cast<double>(size.bounds().max);
  return bytes;
}

// Lowering needs the narrow numbers, to store them and to multiply them as they are.
bool WidensWeights(const Node& node) {
  if (!node.Is("DequantizeLinear") && !node.Is("Cast")) return false;
  const Value& x = *node.input(0);
  const auto is_term = [](const Use& use) { return use.node->Is("Add") || use.node->Is("Mul"); };
  if (node.Is("DequantizeLinear")) {
    return (SizeOf(x.dtype()) == 1 || IsFloat(x.dtype())) &&
           (x.rank() >= 2 ||
            (x.rank() == 1 && std::ranges::any_of(node.output()->uses(), is_term)));
  }
  if (x.rank() < 2) return false;
  const DataType to = node.output()->dtype();
  return IsFloat(to) && SizeOf(to) > SizeOf(x.dtype()) && x.dtype() != DataType::kBool &&
         (IsFloat(x.dtype()) || SizeOf(x.dtype()) == 1) &&
         Product(x.dims()).bounds().max > kSmallConstant;
}

// Inference follows small integers, such as the sizes of a tensor that is no constant.
std::optional<Tensor> InferredResult(const Node& node) {
  const Value& result = *node.output();
  const std::optional<Dims> elements = node.output_count() == 1 ? result.elements() : std::nullopt;
  const std::optional<Ints> values = elements ? Constants(*elements) : std::nullopt;
  if (!values) return std::nullopt;
  return Tensor::FromInts(result.dtype(), *Constants(result.dims()), *values);
}

// The rewriter's journal keeps every Const that is ever added. So a large result is held back, and
// enters the graph only if a node that stays reads it.
class Sweep {
 public:
  Sweep(PassContext& context, const Graph& graph) : context_(context), stale_(graph.id_limit()) {}

  // A constant may reveal the types of later nodes. Each is inferred again when the sweep reaches
  // it, and so just once, however many of its inputs were folded.
  void Visit(Node& node) {
    if (node.removed()) return;
    if (stale_[node.id()]) TryInferNode(node, OnError::kSkip);
    std::optional<std::vector<Tensor>> tensors = Results(node);
    if (!tensors && AddHeldInputs(node)) return Visit(node);
    if (!tensors && !stale_[node.id()]) return;
    for (const Value* output : node.outputs()) {
      for (const Use& use : output->uses()) stale_[use.node->id()] = true;
    }
    if (!tensors) return;
    const bool hold = IsWorthHolding(node, *tensors);
    Folded folded = {*std::move(tensors), TakeInputs(node, hold)};
    if (hold) {
      held_.emplace(node.output(), std::move(folded));
    } else {
      ReplaceWithConsts(folded);
    }
  }

 private:
  struct Folded {
    std::vector<Tensor> tensors;
    std::vector<Node*> nodes;  // The last gives the tensors. The others were held for it.
  };

  static bool IsWorthHolding(const Node& node, const std::vector<Tensor>& tensors) {
    const Value& result = *node.output();
    return tensors.size() == 1 && tensors[0].count() > kSmallConstant && Constants(result.dims()) &&
           !result.uses().empty() && !result.is_graph_output();
  }

  const Tensor* ContentsOf(const Value& value) const {
    const auto found = held_.find(&value);
    return found != held_.end() ? found->second.tensors.data() : value.constant();
  }

  size_t ReadsLeft(const Value& value) const {
    const auto found = reads_left_.find(&value);
    return found != reads_left_.end() ? found->second : value.uses().size();
  }

  // An input that has other readers stays, and so saves nothing.
  bool KeepsFileSmall(const Node& node) const {
    double growth = 0;
    for (const Value* output : node.outputs()) growth += ByteCount(*output);
    for (const Value* input : node.inputs()) {
      if (input != nullptr && ReadsLeft(*input) == 1) growth -= ByteCount(*input);
    }
    return growth <= kMaxGrowthBytes;
  }

  std::optional<std::vector<Tensor>> Results(const Node& node) const {
    const auto is_typed = [](const Value* output) { return output->type().known(); };
    if (!IsFoldable(node) || !std::ranges::all_of(node.outputs(), is_typed)) return std::nullopt;
    if (const std::optional<Tensor> result = InferredResult(node)) return std::vector{*result};
    const auto is_known = [&](const Value* input) {
      return input == nullptr || ContentsOf(*input) != nullptr;
    };
    if (!std::ranges::all_of(node.inputs(), is_known) || WidensWeights(node)) {
      return std::nullopt;
    }
    // An NPU runs an op on integers only if it sees all of its operands dequantised.
    const bool for_npu = context_.options().contains("ge.target");
    if (node.Is("DequantizeLinear") && for_npu) return std::nullopt;
    // A Const would round the result, and lowering does not.
    if (KeepsResultWide(node) && !for_npu) return std::nullopt;
    if (node.type() == "Identity") return std::vector{*ContentsOf(*node.input(0))};
    if (!KeepsFileSmall(node)) return std::nullopt;
    return Fold(node, [&](const Value& input) { return ContentsOf(input); });
  }

  // Frees the held results that `node` was the last to read. Returns their nodes, and then it.
  std::vector<Node*> TakeInputs(Node& node, bool stays) {
    std::vector<Node*> nodes;
    for (const Value* input : node.inputs()) {
      if (input == nullptr) continue;
      if (!stays && !reads_left_.contains(input) && !held_.contains(input)) continue;
      if (--reads_left_.try_emplace(input, input->uses().size()).first->second > 0) continue;
      if (auto last_read = held_.extract(input)) {
        std::vector<Node*>& more = last_read.mapped().nodes;
        if (more.size() > nodes.size()) nodes.swap(more);
        nodes.insert(nodes.end(), more.begin(), more.end());
      }
    }
    nodes.push_back(&node);
    return nodes;
  }

  // True if there were any.
  bool AddHeldInputs(const Node& node) {
    const size_t before = held_.size();
    for (size_t port = 0; port < node.inputs().size() && !held_.empty(); ++port) {
      const Value* input = node.input(port);
      if (const auto held = held_.extract(input)) {
        const size_t reads_left = ReadsLeft(*input);
        ReplaceWithConsts(held.mapped());
        reads_left_[node.input(port)] = reads_left;
      }
    }
    return held_.size() < before;
  }

  void ReplaceWithConsts(const Folded& folded) {
    const Node& node = *folded.nodes.back();
    std::vector<Value*> constants;
    for (const Value* output : node.outputs()) {
      const Tensor tensor = folded.tensors[output->port()].WithFormat(output->type().format);
      constants.push_back(context_.rewriter().AddConst(node.graph(), tensor, output->name()));
    }
    ReplaceAndReport(context_, folded.nodes, constants);
  }

  PassContext& context_;
  std::vector<bool> stale_;
  std::unordered_map<const Value*, Folded> held_;
  // For values whose uses may include folded nodes that are still in the graph.
  std::unordered_map<const Value*, size_t> reads_left_;
};

class ConstantFolding final : public FusionBasePass {
 public:
  void Run(PassContext& context) override {
    ForEachGraph(context.graph(), [&](const Graph& graph) {
      Sweep sweep(context, graph);
      VisitEach(graph.SortedOperations(), [&](Node& node) { sweep.Visit(node); });
    });
  }
};

const PassRegistrar<ConstantFolding> kPass("ConstantFolding", Phase::kBuiltinFusion, -20);

}  // namespace
}  // namespace ge
