#include "compiler/partition/fixed_graph.h"

#include <algorithm>
#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/ir/substitution.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/core/graph_copier.h"
#include "compiler/lowering/rewrites/activations.h"
#include "compiler/ops/core/control_flow.h"
#include "compiler/ops/inference.h"
#include "compiler/ops/liveness.h"
#include "compiler/partition/folding.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;
using Sizes = std::unordered_map<Expr, Expr, ExprHash>;
using Values = std::vector<Value*>;

Sizes SizesOfGear(const Graph& model, const std::optional<Gears>& gears, size_t gear) {
  Sizes sizes;
  if (!gears) return sizes;
  const std::vector<Node*> inputs = model.InputNodes();
  for (const Gears::Slot& slot : gears->slots) {
    const Expr size = inputs.at(slot.input)->output()->dims().at(slot.axis);
    if (!size.is_constant()) sizes.emplace(size, gears->values.at(gear)[slot.column]);
  }
  return sizes;
}

// As --input_shape spells it, with `open` for each open size.
std::string ShapeFlag(const Graph& model, std::string_view open) {
  return rt2::Join(model.InputNodes(), ";", [&](const Node* input) {
    const auto text = [&](Expr size) {
      return size.is_constant() ? ToString(size) : std::string(open);
    };
    return Text("{}:{}", input->name(),
                rt2::Join(input->output()->type().dims.value_or(Dims()), ",", text));
  });
}

bool OnlyBatchesAreOpen(const Graph& model) {
  return std::ranges::all_of(model.InputNodes(), [](const Node* input) {
    const Dims dims = input->output()->type().dims.value_or(Dims());
    return dims.empty() ||
           std::all_of(dims.begin() + 1, dims.end(), std::mem_fn(&Expr::is_constant));
  });
}

bool HasControlEdges(const Node& node) {
  return !node.control_inputs().empty() || !node.control_outputs().empty();
}

// The importer splits a Gemm into a product and a sum, and an NPU quantises only the whole.
bool IsBiasOfGemm(const Node& sum) {
  if (!sum.Is("Add") || HasControlEdges(sum)) return false;
  const Value& product = *sum.input(0);
  const Node& gemm = product.producer();
  const Value& bias = *sum.input(1);
  const Value& stored = bias.producer().Is("DequantizeLinear") ? *bias.producer().input(0) : bias;
  return gemm.Is("MatMulV2") && gemm.input(2) == nullptr && !HasControlEdges(gemm) &&
         product.uses().size() == 1 && stored.constant() != nullptr && IsFloat(bias.dtype()) &&
         product.type().known() && product.rank() == 2 && bias.rank() == 1 &&
         bias.dims()[0] == product.dims()[1];
}

struct GeluFormula {
  const Value* x;
  const Node* erf;
};

// By their last nodes.
std::unordered_map<const Node*, GeluFormula> GeluFormulas(const Graph& graph) {
  std::unordered_map<const Node*, GeluFormula> formulas;
  for (const Node* erf : graph.Nodes("Erf")) {
    for (const Value* x : erf->input(0)->producer().inputs()) {
      if (x == nullptr || x->constant() != nullptr || !x->type().known()) continue;
      const Matched<ActivationMatch> match = MatchActivationThrough(*x, *erf);
      if (match && std::ranges::none_of(match->nodes,
                                        [](const Node* node) { return HasControlEdges(*node); }))
        formulas.emplace(match->nodes.back(), GeluFormula{x, erf});
    }
  }
  return formulas;
}

class Fixer {
 public:
  Fixer(Graph& graph, Sizes sizes, Gelus gelus)
      : graph_(graph), renamings_(std::move(sizes)), gelus_(gelus) {}

  void Run(const Graph& model) {
    Values inputs;
    for (const Node* input : model.InputNodes()) {
      TensorType type = input->output()->type();
      for (Expr& size : *type.dims) size = Renaming()(size);
      inputs.push_back(graph_.AddInput(input->name(), std::move(type)));
    }
    Values outputs = Inline(model, inputs);
    for (Value*& output : outputs) {
      if (!output->producer().Is("DequantizeLinear") || output->uses().empty()) continue;
      Node& own = graph_.AddNode(WithInputs(output->producer()));
      TryInferNode(own, OnError::kThrow);
      output = own.output();
    }
    graph_.SetOutputs(std::move(outputs), model.output_names());
    for (Node* node : run_for_checks_) graph_.AddControlEdge(*node, *graph_.net_output());
    for (Node* node : FindLiveNodes(graph_).dead) graph_.RemoveNode(*node);
    graph_.FreeRemovedNodes();
  }

 private:
  Values Inline(const Graph& source, std::span<Value* const> inputs) {
    std::vector<Values> results(source.id_limit());
    std::unordered_map<const Node*, Node*> ordered;  // The copies of those with control edges.
    std::unordered_map<const Node*, GeluFormula> gelus;
    if (gelus_ == Gelus::kWhole) gelus = GeluFormulas(source);
    Values outputs;
    for (const Node* node : FindLiveNodes(source).live) {
      Values read;
      for (const Value* input : node->inputs())
        read.push_back(input != nullptr ? results[input->producer().id()][input->port()] : nullptr);
      std::vector<Node*> before;
      for (const Node* earlier : node->control_inputs()) {
        if (!earlier->Is("Data")) before.push_back(ordered.at(earlier));
      }
      if (node == source.net_output()) {
        outputs = std::move(read);
        run_for_checks_.insert(run_for_checks_.end(), before.begin(), before.end());
        continue;
      }
      Values& now = results[node->id()];
      if (node->Is("Data")) {
        now = {inputs[node->attr<int64_t>("index")]};
      } else if (HasControlEdges(*node)) {
        Node& copy = Copy(*node, std::move(read));
        for (Node* earlier : before) graph_.AddControlEdge(*earlier, copy);
        now = copy.outputs();
        ordered.emplace(node, &copy);
      } else if (const auto gelu = gelus.find(node); gelu != gelus.end()) {
        const auto [x, erf] = gelu->second;
        Node& whole = graph_.AddNode({.type = "Gelu",
                                      .inputs = {results[x->producer().id()][x->port()]},
                                      .name = erf->name()});
        TryInferNode(whole, OnError::kThrow);
        now = whole.outputs();
      } else {
        now = Resolve(*node, std::move(read));
      }
      NoteRenamings(*node, now);
    }
    for (Check& check : Restated(source.checks())) graph_.AddCheck(std::move(check));
    return outputs;
  }

  Values Resolve(const Node& node, Values inputs) {
    if (node.Is("Identity")) return {inputs[0]};
    if (node.Is("If")) {
      const std::optional<Expr> condition = KnownScalar(inputs[0]);
      if (condition && condition->is_constant())
        return Inline(node.subgraph(*condition == 0 ? 1 : 0), std::span(inputs).subspan(1));
    }
    if (IsBiasOfGemm(node) && inputs[0]->producer().Is("MatMulV2")) {
      const Node& gemm = inputs[0]->producer();
      return Copy(gemm, {gemm.input(0), gemm.input(1), inputs[1]}).outputs();
    }
    const Node& copy = Copy(node, std::move(inputs));
    const std::optional<std::vector<Tensor>> tensors = KnownResults(copy, kSmallConstant);
    if (!tensors && !IsFoldable(copy)) return copy.outputs();
    Values results = copy.outputs();
    for (Value*& result : results) {
      const std::optional<Tensor> tensor =
          tensors ? (*tensors)[result->port()] : KnownFromSizes(*result);
      if (tensor) result = graph_.AddConst(tensor->WithFormat(result->type().format), node.name());
    }
    if (copy.Is("Dropout") && copy.shape_info().checks.empty()) results[0] = copy.input(0);
    return results;
  }

  Node& Copy(const Node& node, Values inputs) {
    NodeSpec spec = Reading(node, std::move(inputs));
    if (node.Is("ShapeValue")) {
      for (Expr& value : std::get<Dims>(spec.attrs["values"])) value = Renaming()(value);
    }
    Node& copy = graph_.AddNode(std::move(spec));
    TryInferNode(copy, OnError::kThrow);
    FollowInto(node, copy);
    if (HasEffects(copy)) {
      if (last_effect_ != nullptr) graph_.AddControlEdge(*last_effect_, copy);
      last_effect_ = &copy;
    }
    return copy;
  }

  // The sizes that a node binds are named after its place, and checks refer to them by name.
  void FollowInto(const Node& node, const Node& copy) {
    const std::vector<ElementBinding>& reads = copy.shape_info().reads;
    for (const ElementBinding& read : node.shape_info().reads) {
      if (read.element >= Value::kMaxElements) continue;
      const auto same = std::ranges::find_if(reads, [&](const ElementBinding& other) {
        return other.input == read.input && other.element == read.element;
      });
      const std::optional<Dims> known = copy.input(read.input)->elements();
      if (known || same != reads.end())
        renamings_.emplace(read.symbol, known ? known->at(read.element) : same->symbol);
    }
    for (size_t i = 0; i < node.subgraph_count(); ++i) {
      Graph& subgraph = copy.subgraph(i);
      for (const Node* inner : node.subgraph(i).SortedNodes()) {
        FollowInto(*inner, *subgraph.Find(inner->id()));
        NoteRenamings(*inner, subgraph.Find(inner->id())->outputs());
      }
      subgraph.SetChecks(Restated(subgraph.checks(), /*always_runs=*/false));
    }
  }

  void NoteRenamings(const Node& node, std::span<Value* const> results) {
    const auto note = [this](const std::optional<Dims>& before, const std::optional<Dims>& now) {
      if (!before || !now || before->size() != now->size()) return;
      for (size_t i = 0; i < before->size(); ++i) {
        if ((*before)[i].kind() == Expr::Kind::kSymbol) renamings_.emplace((*before)[i], (*now)[i]);
      }
    };
    for (const Value* output : node.outputs()) {
      if (output->constant() != nullptr) continue;
      note(output->type().dims, results[output->port()]->type().dims);
      note(output->elements(), results[output->port()]->elements());
    }
  }

  Substitution Renaming() const {
    return Substitution([this](Expr symbol) {
      const auto found = renamings_.find(symbol);
      return found != renamings_.end() ? found->second : symbol;
    });
  }

  std::vector<Check> Restated(std::vector<Check> checks, bool always_runs = true) const {
    Substitution renamed = Renaming();
    for (Check& check : checks) {
      check.condition = renamed(check.condition);
      for (Expr& value : check.values) value = renamed(value);
      if (always_runs && check.condition == 0)
        throw Error(Code::kShapeMismatch, "{}", ToString(check));
    }
    std::erase_if(checks, [](const Check& check) { return Provably(check.condition); });
    return checks;
  }

  Graph& graph_;
  Sizes renamings_;
  Gelus gelus_;
  Node* last_effect_ = nullptr;
  std::vector<Node*> run_for_checks_;
};

}  // namespace

void RequireFixedSizes(const Graph& model, const std::optional<Gears>& gears) {
  const Sizes given = SizesOfGear(model, gears, 0);
  for (const Node* input : model.InputNodes()) {
    if (!input->output()->type().known()) {
      throw Error(Code::kInvalidArgument,
                  "an NPU needs fixed shapes, and the model does not state that of its input '{}'; "
                  "give it with --input_shape",
                  input->name());
    }
    const Dims& dims = input->output()->dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].is_constant() || given.contains(dims[axis])) continue;
      throw Error(
          Code::kInvalidArgument,
          "an NPU needs fixed shapes, and size {} of the input '{}' is open. Give one shape "
          "with --input_shape=\"{}\", or several with --input_shape=\"{}\" and {}",
          axis, input->name(), ShapeFlag(model, "SIZE"), ShapeFlag(model, "-1"),
          OnlyBatchesAreOpen(model)
              ? "--dynamic_batch_size=1,2,4"
              : "--dynamic_dims, which lists a size for each -1 in each gear");
    }
  }
}

std::unique_ptr<Graph> FixedGraph(const Graph& model, const std::optional<Gears>& gears,
                                  size_t gear, Gelus gelus) {
  auto graph = std::make_unique<Graph>(model.name());
  graph->SetSymbolScope("f");
  try {
    Fixer(*graph, SizesOfGear(model, gears, gear), gelus).Run(model);
  } catch (const Error& error) {
    if (!gears || error.code() != Code::kShapeMismatch) throw;
    throw Error(error.code(), "the model cannot run at the gear {}, so remove that gear: {}",
                rt2::Join(gears->values[gear], ","), error.what());
  }
  return graph;
}

}  // namespace ge
