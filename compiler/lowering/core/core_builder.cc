#include "compiler/lowering/core/core_builder.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/control_flow.h"
#include "compiler/lowering/core/simplify.h"
#include "compiler/lowering/core/wide_floats.h"
#include "compiler/ops/inference.h"
#include "compiler/ops/liveness.h"

namespace ge {
namespace {

// By how many elements a constant may be larger than those that it is computed from.
constexpr int64_t kMaxGrowth = 1 << 14;

bool ReadsOnlyConstants(const Node& node) {
  return std::ranges::all_of(
      node.inputs(), [](const Value* input) { return input == nullptr || IsConstant(*input); });
}

// The values are of a static shape. Each counts once.
int64_t CountElements(std::span<Value* const> values) {
  int64_t count = 0;
  for (const Value* value : std::set(values.begin(), values.end())) {
    if (value != nullptr) count += *Product(value->dims()).constant();
  }
  return count;
}

bool HasStaticOutputs(const Node& node) {
  return std::ranges::all_of(node.outputs(), [](const Value* output) {
    return Product(output->dims()).bounds().max <= kSizeBounds.max && Constants(output->dims());
  });
}

bool ReadsFewSizes(const Node& node) {
  const std::vector<ElementBinding>& reads = node.shape_info().reads;
  return !reads.empty() && std::ranges::all_of(reads, [](const ElementBinding& read) {
    return read.element < Value::kMaxElements;
  });
}

}  // namespace

std::span<const std::string> SourceNames(const Node& node) {
  const auto* fused = std::get_if<std::vector<std::string>>(node.FindAttr(kFusedNodes));
  return fused != nullptr ? std::span<const std::string>(*fused) : std::span(&node.name(), 1);
}

NodeSpec WithInputs(const Node& node) {
  NodeSpec spec = CopyOf(node);
  spec.inputs.assign(node.inputs().begin(), node.inputs().end());
  return spec;
}

CoreBuilder::CoreBuilder(Graph& graph, CoreContext& context) : Builder(graph), context_(context) {
  constants_.reserve(graph.Nodes("Const").size());
  VisitEach(graph.Nodes(), [this](Node& node) {
    if (const std::optional<uint32_t> number = node.constant_number()) {
      constants_.emplace(*number, &node);
    } else {
      equal_nodes_.FindOrRemember(node);
    }
  });
}

Value* CoreBuilder::Known(DataType dtype, const Ints& shape, const Dims& elements) {
  if (const std::optional<Ints> values = Constants(elements)) {
    return Const(Tensor::FromInts(dtype, shape, *values));
  }
  return Op("ShapeValue", {}, {{"values", elements}, {"shape", shape}, {"dtype", dtype}});
}

Value* CoreBuilder::CopyConstant(const Value& constant) {
  std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
  for (const Node* node : ConstantRecipe(constant.producer())) {
    NodeSpec spec = CopyOf(*node);
    for (const Value* input : node->inputs()) spec.inputs.push_back(copies.at(input));
    const std::vector<Value*> results = Add(std::move(spec));
    for (size_t port = 0; port < results.size(); ++port) copies[node->output(port)] = results[port];
  }
  return copies.at(&constant);
}

void CoreBuilder::RemoveDeadNodes() {
  const auto serves_checks = [](const Node& node) {
    return BindsSymbols(node) || HasInnerChecks(node);
  };
  VisitEach(FindLiveNodes(graph(), serves_checks).dead,
            [&](Node& node) { graph().RemoveNode(node); });
}

std::vector<Value*> CoreBuilder::Finish(Node& node) {
  std::string outer = std::exchange(origin_, node.name());
  std::vector<Value*> results = node.Is("Const") ? Merged(node) : Resolve(node);
  origin_ = std::move(outer);
  const bool stays = results.empty() ? !IsComposite(node) && !HasUnbuiltSubgraphs(node)
                                     : &results[0]->producer() == &node;
  if (!stays) {
    graph().RemoveNode(node);
    graph().FreeNode(node);
  }
  return results;
}

std::vector<Value*> CoreBuilder::Resolve(Node& node) {
  // Inference verifies the node too, but these two questions come before it.
  if (node.def().expand_if || node.subgraph_count() > 0) VerifyNode(node);
  if (IsComposite(node)) {
    // What its author requires outlives the expansion.
    if (node.def().custom != nullptr) InferAndTakeChecks(node);
    return WithOwnCasts(*this, node, Expand(node));
  }
  if (HasUnbuiltSubgraphs(node)) return BuildControlFlow(*this, node);
  InferAndTakeChecks(node);
  if (ReadsFewSizes(node) && !node.Is("ReadInts")) return WithSizesRead(node);
  if (Value* known = KnownResult(node)) return {known};
  if (std::optional<std::vector<Value*>> simpler = Simplify(*this, node))
    return *std::move(simpler);
  if (context_.evaluator.fold != nullptr && ReadsOnlyConstants(node) && IsFoldable(node))
    return Folded(node);
  const Node* twin = options().optimize ? equal_nodes_.FindOrRemember(node) : nullptr;
  return (twin != nullptr ? *twin : node).outputs();
}

void CoreBuilder::InferAndTakeChecks(Node& node) {
  InferNode(node);
  if (node.shape_info().checks.empty()) return;
  ShapeInfo shape_info = node.shape_info();
  for (Check& check : std::exchange(shape_info.checks, {})) graph().AddCheck(std::move(check));
  graph().SetShapeInfo(node, std::move(shape_info));
}

Value* CoreBuilder::KnownResult(const Node& node) {
  if (node.Is("ShapeValue")) {
    // The nodes that bind symbols are kept, and kept in order, without anchors.
    const auto& values = node.attr<Dims>("values");
    if (node.inputs().empty() && !Constants(values)) return nullptr;
    return Known(node.output()->dtype(), node.attr<Ints>("shape"), values);
  }
  if (node.output_count() != 1 || BindsSymbols(node) || HasEffects(node)) return nullptr;
  const Value& result = *node.output();
  const std::optional<Dims> elements = result.elements();
  return elements ? Known(result.dtype(), *Constants(result.dims()), *elements) : nullptr;
}

std::vector<Value*> CoreBuilder::WithSizesRead(const Node& node) {
  NodeSpec spec = WithInputs(node);
  for (const ElementBinding& read : node.shape_info().reads) {
    if (read.element > 0) continue;
    Value*& input = spec.inputs[read.input];
    input = Known(input->dtype(), *Constants(input->dims()), ReadInts(input));
  }
  return Add(std::move(spec));
}

std::vector<Value*> CoreBuilder::Folded(Node& node) {
  // It is stored as its codes, however much larger its result is.
  if (node.Is("DequantizeBlocks")) return Merged(node);
  // Its readers may yet want the float32 numbers.
  if (IsOwnNarrowing(node) && HasStaticOutputs(node)) return Merged(node);
  const int64_t read = CountElements(node.inputs());
  const bool is_static = HasStaticOutputs(node);
  const bool small = (is_static ? CountElements(node.outputs()) : read) <= kSmallConstant;
  if (small && !(options().optimize && IsDequantizationStep(node))) {
    const std::optional<std::vector<Tensor>> tensors = context_.evaluator.fold(node);
    if (!tensors) return node.outputs();
    std::vector<Value*> results;
    for (const Tensor& tensor : *tensors) results.push_back(Const(tensor));
    return results;
  }
  // A broadcast is free as a view.
  const bool worth_storing = is_static && node.type() != "BroadcastTo" &&
                             CountElements(node.outputs()) <= read + kMaxGrowth;
  return worth_storing && options().optimize ? Merged(node) : node.outputs();
}

std::vector<Value*> CoreBuilder::Merged(Node& constant) {
  Node*& first = constants_[context_.constants.Mark(constant)];
  if (first == nullptr || first->removed()) first = &constant;
  return first->outputs();
}

}  // namespace ge
