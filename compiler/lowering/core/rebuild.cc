#include "compiler/lowering/core/rebuild.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/ir/prefetch.h"
#include "compiler/ir/substitution.h"
#include "compiler/lowering/core/control_flow.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/graph_copier.h"
#include "compiler/lowering/core/rank_regions.h"
#include "compiler/ops/liveness.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Nodes = std::span<Node* const>;

// With more independent conditions among its inputs, a node that joins them is taken two at a time.
constexpr size_t kMostConditions = 2;

// What `nodes` read and do not compute.
std::vector<const Value*> ReadFromOutside(Nodes nodes) {
  const std::unordered_set<const Node*> inside(nodes.begin(), nodes.end());
  std::unordered_set<const Value*> seen;
  std::vector<const Value*> values;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (input == nullptr || inside.contains(&input->producer())) continue;
      if (seen.insert(input).second) values.push_back(input);
    }
  }
  return values;
}

// What `nodes` compute for others.
std::vector<const Value*> ReadOutside(Nodes nodes) {
  const std::unordered_set<const Node*> inside(nodes.begin(), nodes.end());
  const auto is_outside = [&](const Use& use) { return !inside.contains(use.node); };
  std::vector<const Value*> values;
  for (const Node* node : nodes) {
    for (const Value* output : node->outputs()) {
      if (std::ranges::any_of(output->uses(), is_outside)) values.push_back(output);
    }
  }
  return values;
}

Value* Widened(CoreBuilder& builder, Value* x) {
  return IsFloat(x->dtype()) && SizeOf(x->dtype()) == 2 ? builder.Cast(x, DataType::kFloat) : x;
}

// `node` has any number of inputs, and gives the same when it is applied to their parts first. For
// a Sum or a Mean, this is the sum, with 16-bit floats widened.
Alternatives AddInPairs(CoreBuilder& builder, const Node& node,
                        std::span<const Alternatives> inputs) {
  if (inputs.size() == 1) return inputs[0];
  const size_t half = inputs.size() / 2;
  const std::vector<Alternatives> halves = {AddInPairs(builder, node, inputs.first(half)),
                                            AddInPairs(builder, node, inputs.subspan(half))};
  return ForEachCase(builder, node, halves, [&](CoreBuilder& inner, std::span<Value* const> pair) {
    if (!node.Is("ConcatD")) {
      return WithOneAlternative(
          inner.Add({.type = "Sum", .inputs = {Widened(inner, pair[0]), Widened(inner, pair[1])}}));
    }
    NodeSpec spec = Reading(node, {pair.begin(), pair.end()});
    if (spec.attrs.contains("N")) spec.attrs["N"] = int64_t{2};
    return WithOneAlternative(inner.Add(std::move(spec)));
  })[0];
}

Alternatives AddMany(CoreBuilder& builder, const Node& node, std::span<const Alternatives> inputs) {
  Alternatives whole = AddInPairs(builder, node, inputs);
  const DataType dtype = inputs[0][0].value->dtype();
  if (!node.Is("Mean") && whole[0].value->dtype() == dtype) return whole;
  return ForEachCase(builder, node, {whole}, [&](CoreBuilder& inner, std::span<Value* const> sum) {
    Value* result = sum[0];
    if (node.Is("Mean")) {
      Value* count = inner.Scalar(result->dtype(), static_cast<double>(inputs.size()));
      result = inner.Add({.type = "RealDiv", .inputs = {result, count}})[0];
    }
    return std::vector<Alternatives>{{{inner.Cast(result, dtype)}}};
  })[0];
}

// While it lasts, nodes go to another builder, and their symbols mean nothing outside.
class BuilderScope {
 public:
  BuilderScope(CoreBuilder*& current, CoreBuilder& inner)
      : current_(current), outer_(std::exchange(current, &inner)) {
    inner.context().renamings.emplace_back();
  }
  BuilderScope(const BuilderScope&) = delete;
  BuilderScope& operator=(const BuilderScope&) = delete;
  ~BuilderScope() {
    current_->context().renamings.pop_back();
    current_ = outer_;
  }

 private:
  CoreBuilder*& current_;
  CoreBuilder* outer_;
};

class Inliner {
 public:
  Inliner(CoreBuilder& builder, const Graph& source)
      : scope_(builder_, builder), source_(source), results_(source.id_limit()) {}

  std::vector<Alternatives> Run(std::span<const Alternatives> inputs) {
    for (const Node* input : source_.InputNodes())
      Record(*input->output(), inputs[input->attr<int64_t>("index")]);
    std::vector<Node*> nodes = FindLiveNodes(source_).live;
    nodes.pop_back();  // The NetOutput.
    AddAll(nodes);
    AddChecks();
    return AlternativesOf(source_.outputs());
  }

 private:
  Value* Find(const Value* value) const {
    return value != nullptr ? results_[value->producer().id()][value->port()] : nullptr;
  }

  std::vector<Value*> InputsOf(const Node& node) const {
    std::vector<Value*> inputs;
    inputs.reserve(node.inputs().size());
    for (const Value* input : node.inputs()) inputs.push_back(Find(input));
    return inputs;
  }

  template <class Values>
  std::vector<Alternatives> AlternativesOf(const Values& values) const {
    std::vector<Alternatives> all;
    all.reserve(values.size());
    for (const Value* value : values)
      all.push_back(open_.contains(value) ? open_.at(value) : Alternatives{{Find(value)}});
    return all;
  }

  void AddAll(Nodes nodes) {
    RankRegions regions([this](const Value* value) { return open_.contains(value); },
                        [this](Nodes region) { AddRegion(region); });
    for (size_t next = 0; next < nodes.size(); ++next) {
      PrefetchAfter(nodes, next);
      Node& node = *nodes[next];
      if (!node.Is("Data") && (open_.empty() || !regions.Takes(node))) Add(node);
    }
    regions.BuildAll();
  }

  void Add(const Node& node) {
    // Their inference trusts the rewrite that made them.
    if (IsFused(node)) {
      throw Error(Code::kInvalidGraph,
                  "{}: only lowering may make this op; a dump of a core graph cannot be compiled, "
                  "so use the dump 'Build'",
                  node.Label());
    }
    if (HasUnbuiltSubgraphs(node)) {
      VerifyNode(node);
      builder_->set_origin(node.name());
      return Record(node.outputs(),
                    (node.Is("If") ? AddIf : AddLoop)(*builder_, node, InputsOf(node)));
    }
    if (SqueezesAll(node)) {
      builder_->set_origin(node.name());
      return Record(*node.output(), WithoutOnes(Find(node.input(0))));
    }
    NodeSpec spec = Reading(node, InputsOf(node));
    if (node.Is("ShapeValue")) {
      Substitution renamed = Renaming();
      for (Expr& value : std::get<Dims>(spec.attrs["values"])) value = renamed(value);
    }
    std::vector<Value*> results = builder_->Add(std::move(spec));
    for (const Value* output : node.outputs()) {
      NoteResult(*output, *results[output->port()]);
      if (!open_.empty()) open_.erase(output);
    }
    for (const ElementBinding& read : node.shape_info().reads) {
      if (read.element >= Value::kMaxElements) continue;
      const Dims elements = builder_->ReadInts(Find(node.input(read.input)));
      NoteRenaming(Dims{read.symbol}, Dims{elements.at(read.element)});
    }
    results_[node.id()] = std::move(results);
  }

  void AddRegion(Nodes nodes) {
    const Node& first = *nodes.front();
    if (JoinsMany(first)) {
      Record(*first.output(), AddMany(*builder_, first, AlternativesOf(first.inputs())));
      return AddAll(nodes.subspan(1));
    }
    const std::vector<const Value*> read = ReadFromOutside(nodes);
    const std::vector<const Value*> computed = ReadOutside(nodes);
    const std::vector<Alternatives> inputs = AlternativesOf(read);
    const std::vector<Alternatives> results = ForEachCase(
        *builder_, first, inputs, [&](CoreBuilder& inner, std::span<Value* const> values) {
          const BuilderScope scope(builder_, inner);
          for (size_t i = 0; i < read.size(); ++i) Bind(*read[i], {{values[i]}});
          // What an earlier case left would be taken for this one's.
          for (const Node* node : nodes) {
            for (const Value* output : node->outputs()) open_.erase(output);
          }
          AddAll(nodes);
          return AlternativesOf(computed);
        });
    for (size_t i = 0; i < read.size(); ++i) Bind(*read[i], inputs[i]);
    Record(computed, results);
  }

  bool JoinsMany(const Node& node) const {
    if (!node.Is("ConcatD") && !node.Is("Sum") && !node.Is("Mean")) return false;
    std::unordered_set<Expr, ExprHash> conditions;
    for (const Value* input : node.inputs()) {
      if (open_.contains(input)) conditions.insert(open_.at(input).front().when);
    }
    return conditions.size() > kMostConditions;
  }

  void Bind(const Value& value, const Alternatives& alternatives) {
    if (alternatives.size() > 1) {
      open_[&value] = alternatives;
      return;
    }
    open_.erase(&value);
    std::vector<Value*>& results = results_[value.producer().id()];
    results.resize(value.producer().output_count());
    results[value.port()] = Take(*builder_, alternatives.front());
  }

  void Record(const Value& value, const Alternatives& alternatives) {
    Bind(value, alternatives);
    if (alternatives.size() == 1) NoteResult(value, *Find(&value));
  }

  template <class Values>
  void Record(const Values& values, const std::vector<Alternatives>& results) {
    for (size_t i = 0; i < values.size(); ++i) Record(*values[i], results[i]);
  }

  void NoteResult(const Value& value, const Value& result) {
    NoteRenaming(value.type().dims, result.type().dims);
    if (value.constant() == nullptr) NoteRenaming(value.elements(), result.elements());
  }

  void NoteRenaming(const std::optional<Dims>& before, const std::optional<Dims>& now) {
    if (!before || !now || before->size() != now->size()) return;
    for (size_t i = 0; i < before->size(); ++i) {
      if ((*before)[i].is_constant() || (*before)[i].kind() != Expr::Kind::kSymbol) continue;
      builder_->context().renamings.back().emplace((*before)[i], (*now)[i]);
    }
  }

  // It holds until the next renaming is noted.
  Substitution Renaming() const {
    return Substitution([&renamings = builder_->context().renamings](Expr symbol) {
      for (auto scope = renamings.rbegin(); scope != renamings.rend(); ++scope) {
        if (const auto found = scope->find(symbol); found != scope->end()) return found->second;
      }
      return symbol;
    });
  }

  void AddChecks() {
    Substitution renamed = Renaming();
    for (Check check : source_.checks()) {
      check.condition = renamed(check.condition);
      for (Expr& value : check.values) value = renamed(value);
      if (check.condition == 0) throw Error(Code::kShapeMismatch, "{}", ToString(check));
      if (!Provably(check.condition)) builder_->graph().AddCheck(std::move(check));
    }
  }

  CoreBuilder* builder_ = nullptr;
  BuilderScope scope_;
  const Graph& source_;
  std::vector<std::vector<Value*>> results_;             // By the id of the source's node.
  std::unordered_map<const Value*, Alternatives> open_;  // The values that have several.
};

}  // namespace

// The Data node is always added, so that inputs keep their numbers; it may be left unread.
Value* AddCoreInput(CoreBuilder& builder, const SubgraphInput& input, const std::string& name) {
  Graph& graph = builder.graph();
  Value* data = graph.AddInput(name, {});
  graph.SetType(*data, {input.type.dtype, input.type.dims}, input.elements);
  if (input.elements)
    return builder.Known(data->dtype(), *Constants(data->dims()), *input.elements);
  const bool constant = input.captured != nullptr && IsConstant(*input.captured);
  return constant ? builder.CopyConstant(*input.captured) : data;
}

std::unique_ptr<Graph> NewCoreGraph(const std::string& name, CoreContext& context) {
  auto graph = std::make_unique<Graph>(name);
  graph->SetSymbolScope(rt2::Text("c{}_", context.graph_count++));
  return graph;
}

std::unique_ptr<Graph> BuildCoreGraph(const Graph& source, std::span<const SubgraphInput> inputs,
                                      CoreContext& context) {
  std::unique_ptr<Graph> graph = NewCoreGraph(source.name(), context);
  CoreBuilder builder(*graph, context);
  std::vector<Value*> values;
  for (const Node* input : source.InputNodes()) {
    values.push_back(AddCoreInput(builder, inputs[values.size()], input->name()));
  }
  std::vector<Value*> outputs;
  for (const Alternatives& result : Inline(builder, source, WithOneAlternative(values))) {
    const std::string& name = source.outputs()[outputs.size()]->producer().name();
    outputs.push_back(Join(builder, name, result));
  }
  graph->SetOutputs(std::move(outputs), source.output_names());
  builder.RemoveDeadNodes();
  return graph;
}

std::vector<Alternatives> Inline(CoreBuilder& builder, const Graph& source,
                                 std::span<const Alternatives> inputs) {
  return Inliner(builder, source).Run(inputs);
}

}  // namespace ge
