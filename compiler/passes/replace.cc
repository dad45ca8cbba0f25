#include "compiler/passes/replace.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"
#include "compiler/passes/matching/pattern.h"
#include "compiler/passes/replacement_inputs.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

bool IsUntyped(const Value* value) {
  return value != nullptr && value->constant() != nullptr &&
         value->producer().FindAttr(kUntypedConst) != nullptr;
}

// Gives the node's bare numbers the type of its first other operand. `source` is the node as it was
// written, which tells which they are.
void RetypeNumbers(Rewriter& rewriter, const Node& node, const Node& source, bool integers_too) {
  DataType dtype = DataType::kUndefined;
  for (size_t port = node.inputs().size(); port-- > 0;) {
    const Value* input = node.input(port);
    if (input == nullptr || IsUntyped(source.input(port)) || input->dtype() == DataType::kBool)
      continue;
    dtype = input->dtype();
  }
  if (dtype == DataType::kUndefined) return;
  for (size_t port = 0; port < node.inputs().size(); ++port) {
    if (!IsUntyped(source.input(port))) continue;
    const Tensor& number = *node.input(port)->constant();
    if (number.dtype() == dtype || (!integers_too && !rt2::IsFloat(number.dtype()))) continue;
    // The mark may hold the floats as they were written, with more digits than the tensor has.
    const auto* written =
        std::get_if<std::vector<double>>(source.input(port)->producer().FindAttr(kUntypedConst));
    const std::vector<double> values = written != nullptr ? *written : number.ToFloats();
    Tensor converted = Tensor::FromFloats(dtype, number.shape(), values);
    if (!rt2::IsFloat(dtype) && converted.ToFloats() != values) continue;
    rewriter.SetAttr(node.input(port)->producer(), "value", std::move(converted));
  }
}

// Integers are retyped last, since they may be axes or sizes.
void InferWithNumbers(Rewriter& rewriter, Node& node, const Node& source, OnError on_error) {
  if (std::ranges::any_of(source.inputs(), IsUntyped)) {
    for (const bool integers_too : {false, true}) {
      if (TryInferNode(node, OnError::kSkip)) return;
      RetypeNumbers(rewriter, node, source, integers_too);
    }
  }
  TryInferNode(node, on_error);
}

bool IsArithmetic(const Node* node) {
  return node->Is("Add") || node->Is("Sub") || node->Is("Mul") || node->Is("Div") ||
         node->Is("RealDiv");
}

// GE's graph scripts add integers to floats.
void PromoteInteger(Rewriter& rewriter, Node& node) {
  if (!IsArithmetic(&node) || node.inputs().size() != 2) return;
  for (const size_t port : {0, 1}) {
    Value* operand = node.input(port);
    const Value* other = node.input(1 - port);
    if (operand == nullptr || other == nullptr || IsUntyped(operand) || IsUntyped(other)) continue;
    if (!rt2::IsInteger(operand->dtype()) || !rt2::IsFloat(other->dtype())) continue;
    rewriter.SetInput(
        node, port,
        rewriter.AddOp(node.graph(), "Cast", {operand}, {{"dst_type", other->dtype()}}));
  }
}

// In a replacement, mixed types are rather a pass's mistake.
enum class MixedTypes : uint8_t { kRefuse, kPromote };

void InferEachWithNumbers(Rewriter& rewriter, Graph& graph, OnError on_error, MixedTypes mixed);

// The node's rule gives the inputs of its subgraphs their types, even where it fails inside them.
void InferSubgraphsWithNumbers(Rewriter& rewriter, Node& node,
                               MixedTypes mixed = MixedTypes::kRefuse) {
  for (size_t i = 0; i < node.subgraph_count(); ++i) {
    TryInferNode(node, OnError::kSkip);
    InferEachWithNumbers(rewriter, node.subgraph(i), OnError::kSkip, mixed);
  }
}

void InferEachWithNumbers(Rewriter& rewriter, Graph& graph, OnError on_error, MixedTypes mixed) {
  for (Node* node : graph.SortedNodes()) {
    InferSubgraphsWithNumbers(rewriter, *node, mixed);
    if (mixed == MixedTypes::kPromote) PromoteInteger(rewriter, *node);
    InferWithNumbers(rewriter, *node, *node, on_error);
  }
}

void InferAllWithNumbers(Graph& graph, OnError on_error, MixedTypes mixed) {
  Rewriter rewriter(graph);
  InferEachWithNumbers(rewriter, graph, on_error, mixed);
}

// How the region reads one of its inputs, which may differ from how the value is labelled.
Format FormatRead(const Region& region, const Value& input) {
  for (const Node* node : region.nodes) {
    for (size_t port = 0; port < node->inputs().size(); ++port) {
      if (node->input(port) == &input && node->input_format(port) != Format::kNd) {
        return node->input_format(port);
      }
    }
  }
  return input.type().format;
}

void RequireOutputs(const Graph& replacement) {
  if (replacement.net_output() == nullptr) {
    throw Error(Code::kInvalidGraph, "the replacement is empty: it has no outputs");
  }
}

// What the outputs depend on, and what has effects, producers first.
std::vector<Node*> NeededNodes(const Graph& replacement) {
  std::vector<Node*> nodes = replacement.SortedNodes();
  std::vector<bool> needed(replacement.id_limit());
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = *nodes[i];
    if (node.def().has_side_effects && node.type() != "Data") needed[node.id()] = true;
    if (!needed[node.id()]) continue;
    for (const Value* input : node.inputs()) {
      if (input != nullptr) needed[input->producer().id()] = true;
    }
    for (const Node* before : node.control_inputs()) needed[before->id()] = true;
  }
  std::erase_if(nodes, [&](const Node* node) {
    return !needed[node->id()] || node == replacement.net_output();
  });
  return nodes;
}

bool HasStaticTypes(const Node& node) {
  return std::ranges::all_of(node.outputs(), [](const Value* output) {
    return output->type().known() && Constants(output->dims());
  });
}

class Splice {
 public:
  Splice(Rewriter& rewriter, const Region& region, const Graph& replacement)
      : rewriter_(rewriter),
        region_(region),
        replacement_(replacement),
        graph_(region.nodes.front()->graph()),
        members_(region.nodes.begin(), region.nodes.end()),
        copies_(replacement.id_limit()) {
    const Node& last =
        region.outputs.empty() ? *region.nodes.back() : region.outputs[0]->producer();
    stem_ = last.name().substr(0, last.name().find('@'));
  }

  std::vector<Node*> Run() {
    RequireOutputs(replacement_);
    if (replacement_.outputs().size() > region_.outputs.size()) FailOnOutputCount();
    inputs_ = ReplacementInputs(replacement_, region_.inputs);
    rewriter_.RefreshTypes();
    for (const Node* source : NeededNodes(replacement_)) {
      if (source->type() != "Data") Copy(*source);
    }
    for (size_t i = 0; i < region_.outputs.size(); ++i) Rewire(i);
    for (Node* node : region_.nodes) {
      if (!IsConst(*node)) Retire(*node);
    }
    for (Node* node : region_.nodes) {
      if (!node->removed()) rewriter_.RemoveIfUnused(*node);
    }
    return std::move(added_);
  }

 private:
  [[noreturn]] void FailOnOutputCount() const {
    throw Error(Code::kInvalidGraph,
                "the replacement has {} outputs, but what it replaces has {}. Return one for "
                "each, in order; only last ones that nothing reads may be left out",
                replacement_.outputs().size(), region_.outputs.size());
  }

  Value* Find(const Value* value) const {
    if (value == nullptr) return nullptr;
    const Node& producer = value->producer();
    return producer.type() == "Data" ? inputs_[producer.attr<int64_t>("index")]
                                     : copies_[producer.id()]->output(value->port());
  }

  NodeSpec SpecFor(const Node& source) const {
    NodeSpec spec = CopyOf(source);
    spec.name = stem_ + "@" + source.name();
    spec.inputs.reserve(source.inputs().size());
    std::erase_if(spec.attrs, [&](const auto& attr) {
      return attr.first == kPatternSource || attr.first == kUntypedConst ||
             (attr.first == kShapeLocked && !HasStaticTypes(source));
    });
    for (const Value* input : source.inputs()) {
      const size_t port = spec.inputs.size();
      const Value* found = spec.inputs.emplace_back(Find(input));
      if (found == nullptr || input->producer().type() != "Data") continue;
      Format format = source.input_format(port);
      if (format == Format::kNd) format = FormatRead(region_, *found);
      if (format == found->type().format) continue;
      spec.attrs[Node::InputFormatKey(port)] = static_cast<int64_t>(format);
    }
    return spec;
  }

  void Copy(const Node& source) {
    Node& node = rewriter_.AddNode(graph_, SpecFor(source));
    copies_[source.id()] = added_.emplace_back(&node);
    const bool locked = node.FindAttr(kShapeLocked) != nullptr;
    for (size_t port = 0; port < node.output_count(); ++port) {
      const TensorType& written = source.output(port)->type();
      TensorType type = locked ? written : node.output(port)->type();
      type.format = written.format;
      type.origin_format = written.origin_format;
      if (type != node.output(port)->type()) rewriter_.SetType(*node.output(port), std::move(type));
    }
    InferSubgraphsWithNumbers(rewriter_, node);
    if (node.output_count() == 0 || node.subgraph_count() > 0 || !node.output()->type().known()) {
      InferWithNumbers(rewriter_, node, source, OnError::kThrow);
    }
    for (const Node* before : source.control_inputs()) {
      if (Node* copy = copies_[before->id()]) rewriter_.AddControlEdge(*copy, node);
    }
  }

  void RequireSameType(const Value& old, const Value& fresh) {
    const TensorType& a = old.type();
    const TensorType& b = fresh.type();
    const auto fail = [&] {
      throw Error(Code::kShapeMismatch, "the replacement changes output {} of {} from {} to {}",
                  old.port(), old.producer().Label(), ToString(a), ToString(b));
    };
    if (a.dtype != b.dtype && a.dtype != DataType::kUndefined && b.dtype != DataType::kUndefined)
      fail();
    if (!a.dims || !b.dims) return;
    if (a.dims->size() != b.dims->size()) fail();
    for (size_t axis = 0; axis < a.dims->size(); ++axis) {
      const Expr same = Equal((*a.dims)[axis], (*b.dims)[axis]);
      if (same == 0) fail();
      if (Provably(same)) continue;
      const std::string lead = Text("a pass replaced {}, which changes size {} of its output from ",
                                    old.producer().Label(), axis);
      rewriter_.AddCheck(graph_, {same, {lead, " to ", ""}, {(*a.dims)[axis], (*b.dims)[axis]}});
    }
  }

  void Rewire(size_t index) {
    Value& old = *region_.outputs[index];
    if (index >= replacement_.outputs().size()) {
      const auto inside = [&](const Use& use) { return members_.contains(use.node); };
      if (!std::ranges::all_of(old.uses(), inside)) FailOnOutputCount();
      return;
    }
    Value* fresh = Find(replacement_.outputs()[index]);
    if (fresh == nullptr) {
      throw Error(Code::kInvalidGraph, "output {} of the replacement is an input that is absent",
                  index);
    }
    RequireSameType(old, *fresh);
    if (fresh->name().empty() && !old.name().empty()) rewriter_.SetName(*fresh, old.name());
    rewriter_.ReplaceUses(old, *fresh);
  }

  // What had to come before or after an old node now does so for all the new ones.
  void PassOnControlEdges(const Node& node) {
    const auto outside = [&](std::span<Node* const> nodes) {
      std::vector<Node*> others(nodes.begin(), nodes.end());
      std::erase_if(others, [&](const Node* other) { return members_.contains(other); });
      std::ranges::sort(others, {}, &Node::id);
      return others;
    };
    for (Node* heir : added_) {
      if (IsConst(*heir)) continue;
      for (Node* before : outside(node.control_inputs())) rewriter_.AddControlEdge(*before, *heir);
      for (Node* after : outside(node.control_outputs())) rewriter_.AddControlEdge(*heir, *after);
    }
  }

  void Retire(Node& node) {
    if (!node.control_inputs().empty() || !node.control_outputs().empty()) PassOnControlEdges(node);
    // What infer_meta refuses stays refused, even where no CheckKeeper saw the op with its types.
    if (node.def().custom != nullptr) {
      for (const Check& check : node.shape_info().checks) rewriter_.AddCheck(graph_, check);
    }
    rewriter_.RemoveNode(node);
  }

  Rewriter& rewriter_;
  const Region& region_;
  const Graph& replacement_;
  Graph& graph_;
  std::unordered_set<const Node*> members_;
  std::string stem_;            // Of the new nodes' names.
  std::vector<Value*> inputs_;  // By index in the replacement.
  std::vector<Node*> copies_;   // By id in the replacement.
  std::vector<Node*> added_;
};

}  // namespace

std::vector<Node*> ReplaceRegion(Rewriter& rewriter, const Region& region,
                                 const Graph& replacement) {
  for (const Node* node : region.nodes) rewriter.RequireEditable(*node);
  const size_t start = rewriter.journal().size();
  try {
    return Splice(rewriter, region, replacement).Run();
  } catch (const Error&) {
    rewriter.RollBack(start);
    throw;
  }
}

void FuseRegion(PassContext& context, const Region& region, const Graph& replacement) {
  try {
    if (const FuseCheck check = CanFuse(context.rewriter(), region.nodes); !check.ok) {
      context.ReportMiss({Miss::Kind::kRefused, region.nodes.back()->Label(), check.reason});
      throw Error(Code::kInvalidGraph, "the region cannot be fused: {}", check.reason);
    }
    context.RecordFusion(region.nodes, ReplaceRegion(context.rewriter(), region, replacement));
    ++context.report().match_times;
  } catch (const Error& error) {
    context.set_error_message(error.what());
    throw;
  }
}

void InferReplacement(Graph& replacement, const Region& region) {
  RequireOutputs(replacement);
  const std::vector<Value*> inputs = ReplacementInputs(replacement, region.inputs);
  for (const Node* data : replacement.InputNodes()) {
    const Value* input = inputs[data->attr<int64_t>("index")];
    if (input == nullptr) continue;
    TensorType type = input->type();
    type.format = FormatRead(region, *input);
    // Shapes and axes are followed; anything else would count as reading a weight.
    const bool is_index = rt2::IsInteger(type.dtype) && type.dims && type.dims->size() <= 1;
    replacement.SetType(*data->output(), std::move(type),
                        is_index ? input->elements() : std::nullopt);
  }
  InferAllWithNumbers(replacement, OnError::kThrow, MixedTypes::kRefuse);
}

void ResolveUntypedConsts(Graph& graph) {
  std::vector<Node*> numbers;
  bool may_mix = false;
  for (const Graph* part : WithSubgraphs(graph)) {
    for (Node* node : part->Nodes()) {
      if (node->FindAttr(kUntypedConst) != nullptr) numbers.push_back(node);
      may_mix = may_mix || IsArithmetic(node);
    }
  }
  if (numbers.empty() && !may_mix) return;
  InferAllWithNumbers(graph, OnError::kSkip, MixedTypes::kPromote);
  for (Node* node : numbers) node->graph().SetAttr(*node, kUntypedConst, std::nullopt);
}

}  // namespace ge
