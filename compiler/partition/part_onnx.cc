#include "compiler/partition/part_onnx.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/graph_copier.h"
#include "compiler/onnx/export/fixed_export.h"
#include "compiler/onnx/export/graph_export.h"
#include "compiler/ops/expander.h"
#include "compiler/ops/liveness.h"
#include "compiler/partition/folding.h"

namespace ge {
namespace {

// By how many elements a constant may be larger than those that it is computed from.
constexpr double kMaxGrowth = 1 << 22;

class PartBuilder final : public Expander {
 public:
  explicit PartBuilder(Graph& graph) : Expander(graph, onnx::HasForm) {}

 private:
  std::vector<Value*> Finish(Node& node) override {
    if (node.Is("Const")) return {Merged(node)};
    std::vector<Value*> results = Expander::Finish(node);
    if (node.removed()) return results;
    if (node.Is("Identity")) return {node.input(0)};
    if (node.Is("Cast") && node.output()->dtype() == DataType::kBool &&
        IsSignedInteger(node.input(0)->dtype()))
      return {IsNotZero(node)};
    // With a Reciprocal here, Qualcomm's compiler fails on Llama's norm.
    if (node.Is("Reciprocal") && node.input(0)->producer().Is("Sqrt"))
      return {Op("Div", {Scalar(node.input(0)->dtype(), 1), node.input(0)})};
    if (node.Is("Reshape")) SpellOutShape(node);
    double read = 0;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && input->constant() != nullptr)
        read += static_cast<double>(input->constant()->count());
    }
    if (const std::optional<std::vector<Tensor>> tensors = KnownResults(node, read + kMaxGrowth)) {
      for (size_t port = 0; port < results.size(); ++port) results[port] = Const((*tensors)[port]);
    }
    return results;
  }

  // By their contents: which tensors share memory depends on whether the cache replayed a pass.
  Value* Merged(Node& node) {
    return constants_.try_emplace(numbers_.Mark(node), node.output()).first->second;
  }

  // An NPU's casts saturate, which would make a negative number false.
  Value* IsNotZero(const Node& cast) {
    Value* x = cast.input(0);
    return Op("LogicalNot", {Op("Equal", {x, IntScalar(x->dtype(), 0)})});
  }

  // Vendors' compilers refuse `allowzero`, which means nothing where no size is 0.
  void SpellOutShape(Node& node) {
    const Dims dims = node.output()->dims();
    if (!HasFixedShape(*node.output()) || Product(dims) == 0) return;
    graph().SetInput(node, 1, Sizes(dims));
    graph().SetAttr(node, "allowzero", 0);
    graph().SetAttr(node, "axis", 0);
    graph().SetAttr(node, "num_axes", -1);
  }

  ConstantNumbers numbers_;
  std::unordered_map<uint32_t, Value*> constants_;
};

// A part as a graph of its own, in the ops that ONNX has.
class PartGraph {
 public:
  PartGraph(const Operations& operations, const Part& part) : operations_(operations) {
    graph_.SetSymbolScope("p");
    for (const Value* input : part.inputs)
      copies_[input] = graph_.AddInput(input->producer().name(), input->type());
    for (const Node* node : part.nodes) {
      for (const Value* input : node->inputs()) AddCarried(input);
      Add(*node);
      owners_.resize(graph_.id_limit(), node);
    }
    std::vector<Value*> outputs;
    for (const Value* output : part.outputs) {
      // A node of its own, for a refusal to name.
      Value* copy = copies_.at(output);
      if (copy->constant() != nullptr || copy->producer().Is("Data")) {
        copy = graph_.AddNode({.type = "Identity", .inputs = {copy}}).output();
        graph_.SetType(*copy, output->type());
        owners_.push_back(&output->producer());
      }
      outputs.push_back(copy);
    }
    graph_.SetOutputs(std::move(outputs));
    for (Node* node : FindLiveNodes(graph_).dead) graph_.RemoveNode(*node);
    graph_.FreeRemovedNodes();
  }

  const Graph& graph() const { return graph_; }
  const Node* OwnerOf(const Node& node) const { return owners_[node.id()]; }

 private:
  void Add(const Node& node) {
    std::vector<Value*> inputs;
    for (const Value* input : node.inputs()) inputs.push_back(copies_.at(input));
    const std::vector<Value*> results = builder_.Add(Reading(node, std::move(inputs)));
    for (const Value* output : node.outputs()) copies_[output] = results[output->port()];
  }

  void AddCarried(const Value* value) {
    if (value == nullptr) return;
    if (!operations_.IsDequantized(*value)) return AddConstant(value);
    for (const Value* input : value->producer().inputs()) AddConstant(input);
    Add(value->producer());
  }

  // What has no copy yet is a constant, which may take a long chain of nodes to compute.
  void AddConstant(const Value* value) {
    if (copies_.contains(value)) return;
    std::vector<const Node*> recipe = {&value->producer()};
    std::unordered_set<const Node*> seen;
    for (size_t next = 0; next < recipe.size(); ++next) {
      for (const Value* input : recipe[next]->inputs()) {
        if (!copies_.contains(input) && seen.insert(&input->producer()).second)
          recipe.push_back(&input->producer());
      }
    }
    std::ranges::sort(recipe, {}, &Node::id);
    for (const Node* node : recipe) Add(*node);
  }

  const Operations& operations_;
  Graph graph_{"part"};
  PartBuilder builder_{graph_};
  std::unordered_map<const Value*, Value*> copies_ = {{nullptr, nullptr}};
  std::vector<const Node*> owners_;  // By id: the node of the part for whose sake it was added.
};

}  // namespace

PartOutline OutlineOf(const Operations& operations, const Part& part) {
  const PartGraph own(operations, part);
  const onnx::FixedExport model(own.graph());
  PartOutline outline;
  const std::vector<Node*> inputs = own.graph().InputNodes();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]->output()->uses().empty()) outline.inputs.push_back(part.inputs[i]);
  }
  for (const auto& [node, op] : model.origins())
    outline.origins.push_back({own.OwnerOf(*node), op});
  for (const auto& [node, why] : model.failures())
    outline.failures.push_back({own.OwnerOf(*node), why});
  return outline;
}

void WriteOnnx(const Operations& operations, const Part& part, std::string& bytes) {
  const PartGraph own(operations, part);
  onnx::FixedExport(own.graph()).WriteTo(bytes);
}

}  // namespace ge
