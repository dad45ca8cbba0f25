// Builds the branches of an If, and pairs up their results: see AddFork in alternatives.h.
#include <algorithm>
#include <array>
#include <memory>
#include <unordered_set>
#include <utility>

#include "compiler/lowering/core/alternatives.h"
#include "compiler/lowering/core/rebuild.h"
#include "compiler/ops/core/sequence_type.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Kind = Fork::Kind;

// What an If gives as a formula goes into those of the next If, and each branch computes its own.
// So a long one passes through an output instead, and a chain of Ifs stays linear.
bool AreShort(std::span<const Expr> exprs) {
  constexpr size_t kMostTerms = 256;
  Dims terms(exprs.begin(), exprs.end());
  for (size_t next = 0; next < terms.size() && terms.size() <= kMostTerms; ++next) {
    if (terms[next].is_constant()) continue;
    const std::span<const Expr> operands = terms[next].operands();
    terms.insert(terms.end(), operands.begin(), operands.end());
  }
  return terms.size() <= kMostTerms;
}

class Branch {
 public:
  Branch(CoreBuilder& outer, const Fork& fork, size_t index)
      : outer_(outer),
        fork_(fork),
        taken_(index == 0 ? fork.condition : Not(fork.condition)),
        graph_(NewCoreGraph(fork.written != nullptr ? fork.written->subgraph(index).name() : "case",
                            outer.context())),
        builder_(*graph_, outer.context()) {
    const std::vector<Node*> named =
        fork.written != nullptr ? fork.written->subgraph(index).InputNodes() : std::vector<Node*>();
    for (const Value* input : fork.inputs) {
      const std::string name = named.empty() ? "" : named[inputs_.size()]->name();
      inputs_.push_back(AddCoreInput(builder_, {input->type(), input->elements(), input}, name));
    }
    builder_.set_origin(fork.name);
    results_ = fork.build(builder_, inputs_, index);
    builder_.set_origin(fork.name);
    for (const Node* node : graph_->Nodes()) {
      for (const ElementBinding& read : node->shape_info().reads) own_symbols_.insert(read.symbol);
      for (const Expr size : node->shape_info().result_sizes) own_symbols_.insert(size);
    }
  }

  CoreBuilder& builder() { return builder_; }
  Expr taken() const { return taken_; }
  const std::vector<Alternatives>& results() const { return results_; }

  bool IsVisibleOutside(std::span<const Expr> exprs) const {
    return std::ranges::none_of(SymbolsOf(exprs), [&](Expr s) { return own_symbols_.contains(s); });
  }

  std::optional<Dims> VisibleElements(const Alternative& result) const {
    std::optional<Dims> elements = result.view ? std::nullopt : result.value->elements();
    return elements && IsVisibleOutside(*elements) ? elements : std::nullopt;
  }

  // The same in terms of the outer graph, if no step of the branch goes into it.
  std::optional<Alternative> WithoutSteps(const Alternative& result) {
    if (!IsVisibleOutside(result.dims()) || (result.view && !AreShort(*result.view)))
      return std::nullopt;
    if (const std::optional<Dims> elements = VisibleElements(result))
      return {{outer_.Known(result.value->dtype(), *Constants(result.dims()), *elements)}};
    Value* value = result.value;
    if (IsConstant(*value)) return {{.value = outer_.CopyConstant(*value), .view = result.view}};
    if (value->producer().Is("Reshape")) value = value->producer().input(0);
    const auto input = std::ranges::find(inputs_, value);
    if (input == inputs_.end()) return std::nullopt;
    return {{.value = fork_.inputs[input - inputs_.begin()], .view = result.dims()}};
  }

  size_t AddOutput(Value* value) {
    outputs_.push_back(value);
    return outputs_.size() - 1;
  }

  std::unique_ptr<Graph> Finish() {
    graph_->SetOutputs(outputs_);
    builder_.RemoveDeadNodes();
    return std::move(graph_);
  }

 private:
  CoreBuilder& outer_;
  const Fork& fork_;
  Expr taken_;
  std::unique_ptr<Graph> graph_;
  CoreBuilder builder_;
  std::vector<Value*> inputs_;
  std::vector<Alternatives> results_;
  std::unordered_set<Expr, ExprHash> own_symbols_;
  std::vector<Value*> outputs_;
};

// What follows from a rank, such as the length of a shape, or an axis, must stay known.
bool DifferAtCompileTime(const Alternative& a, const Alternative& b) {
  if (a.dims().size() > 1 || a.view || b.view) return false;
  const std::optional<Dims> first = a.value->elements();
  const std::optional<Dims> second = b.value->elements();
  if (!first || !second) return false;
  return first->size() != second->size() ||
         (first->size() == 1 && Provably(NotEqual(first->front(), second->front())) &&
          first->front().is_constant() && second->front().is_constant());
}

// A new sequence goes with any other, unless its elements' rank may depend on the run.
bool HoldOtherRanks(const Alternative& a, const Alternative& b, bool of_ranks) {
  const std::optional<SequenceType> first = SequenceType::In(*a.value);
  const std::optional<SequenceType> second = first ? SequenceType::In(*b.value) : std::nullopt;
  if (!first || !second || first->rank == second->rank) return false;
  return of_ranks || first->Joined(*second).rank == SequenceType::kVaries;
}

class ForkBuilder {
 public:
  ForkBuilder(CoreBuilder& builder, const Fork& fork,
              std::array<std::unique_ptr<Branch>, 2> branches)
      : builder_(builder), fork_(fork), branches_(std::move(branches)) {}

  std::vector<Alternatives> Build() {
    builder_.set_origin(fork_.name);
    std::vector<std::vector<Pending>> pending(branches_[0]->results().size());
    for (size_t port = 0; port < pending.size(); ++port) {
      const std::vector<Pair> pairs = PairUp(port);
      for (const Pair& pair : pairs) {
        pending[port].push_back(Deliver(pair));
        if (pairs.size() > 1) DeliverCondition(pair, pending[port].back());
      }
    }
    const std::vector<Value*> outputs = AddIf();
    std::vector<Alternatives> results(pending.size());
    for (size_t port = 0; port < pending.size(); ++port) {
      for (auto& [result, value_port, condition_port] : pending[port]) {
        if (value_port) result.value = outputs[*value_port];
        if (condition_port) result.when = builder_.ReadInts(outputs[*condition_port])[0];
        results[port].push_back(std::move(result));
      }
    }
    return results;
  }

 private:
  using Pair = std::array<const Alternative*, 2>;  // One may be null.

  // An alternative of a result, and the outputs of the If that it waits for.
  struct Pending {
    Alternative result = {nullptr};
    std::optional<size_t> value_port;
    std::optional<size_t> condition_port;
  };

  std::vector<Pair> PairUp(size_t port) const {
    const Alternatives& first = branches_[0]->results()[port];
    const Alternatives& second = branches_[1]->results()[port];
    const Value& one = *first[0].value;
    const Value& other = *second[0].value;
    // Inference has the message for unequal types.
    if (fork_.kind == Kind::kJoin || one.dtype() != other.dtype() || !one.type().known() ||
        !other.type().known()) {
      return {{first.data(), second.data()}};
    }
    const bool of_ranks = fork_.kind == Kind::kCases || first.size() + second.size() > 2;
    std::vector<Pair> pairs;
    for (const Alternative& result : first) pairs.push_back({&result, nullptr});
    for (const Alternative& result : second) {
      const auto partner = std::ranges::find_if(pairs, [&](const Pair& pair) {
        return pair[1] == nullptr && pair[0]->dims().size() == result.dims().size() &&
               !(of_ranks && DifferAtCompileTime(*pair[0], result)) &&
               !HoldOtherRanks(*pair[0], result, of_ranks);
      });
      (partner != pairs.end() ? *partner : pairs.emplace_back())[1] = &result;
    }
    return pairs;
  }

  template <class Make>
  size_t AddOutputs(const Make& make) {
    branches_[0]->AddOutput(make(branches_[0]->builder(), 0));
    return branches_[1]->AddOutput(make(branches_[1]->builder(), 1));
  }

  Pending Deliver(const Pair& pair) {
    const size_t side = pair[0] != nullptr ? 0 : 1;
    const Alternative& present = *pair[side];
    if (pair[1 - side] == nullptr) {
      if (std::optional<Alternative> outside = branches_[side]->WithoutSteps(present))
        return {*std::move(outside)};
    } else if (Value* known = fork_.kind == Kind::kCases ? KnownOutside(pair) : nullptr) {
      return {{known}};
    }
    return {.value_port = AddOutputs([&](CoreBuilder& inner, size_t index) {
              return pair[index] != nullptr
                         ? TakeIfItHolds(inner, *pair[index])
                         : StandIn(inner, present.value->dtype(), present.dims());
            })};
  }

  Value* TakeIfItHolds(CoreBuilder& inner, const Alternative& result) const {
    if (!result.view || result.when == 1) return Take(inner, result);
    const Alternatives either = {result, {StandIn(inner, result.value->dtype(), result.dims())}};
    return Join(inner, fork_.name, either);
  }

  Value* KnownOutside(const Pair& pair) {
    std::optional<Dims> first = branches_[0]->VisibleElements(*pair[0]);
    const std::optional<Dims> second = branches_[1]->VisibleElements(*pair[1]);
    if (!first || !second || pair[0]->dims() != pair[1]->dims()) return nullptr;
    if (SequenceType::Decode(first)) return nullptr;  // The If joins them.
    for (size_t i = 0; i < first->size(); ++i)
      (*first)[i] = Select(fork_.condition, (*first)[i], (*second)[i]);
    return builder_.Known(pair[0]->value->dtype(), *Constants(pair[0]->dims()), *first);
  }

  void DeliverCondition(const Pair& pair, Pending& pending) {
    const auto when = [&](size_t index) { return pair[index] != nullptr ? pair[index]->when : 0; };
    const Dims whens = {when(0), when(1)};
    if (branches_[0]->IsVisibleOutside(Dims{when(0)}) &&
        branches_[1]->IsVisibleOutside(Dims{when(1)})) {
      pending.result.when = when(0) == when(1) ? when(0)
                                               : Or(And(branches_[0]->taken(), when(0)),
                                                    And(branches_[1]->taken(), when(1)));
      if (when(0) == when(1) || Constants(whens) || AreShort(Dims{pending.result.when})) return;
    }
    // Results that share a port are seen to go together.
    for (const auto& [earlier, port] : condition_ports_) {
      if (earlier == whens) pending.condition_port = port;
    }
    if (pending.condition_port) return;
    pending.condition_port = AddOutputs([&](CoreBuilder& inner, size_t index) {
      return inner.Known(DataType::kBool, {}, {when(index)});
    });
    condition_ports_.emplace_back(whens, *pending.condition_port);
  }

  std::vector<Value*> AddIf() {
    NodeSpec spec = {.type = "If", .inputs = {nullptr}, .name = fork_.name};
    for (const std::unique_ptr<Branch>& branch : branches_)
      spec.subgraphs.push_back(branch->Finish());
    spec.output_count = spec.subgraphs[0]->outputs().size();
    if (spec.output_count == 0 && OnlyChecks(*spec.subgraphs[0]) &&
        OnlyChecks(*spec.subgraphs[1])) {
      for (const size_t index : {0, 1})
        HoistChecks(*spec.subgraphs[index], branches_[index]->taken());
      return {};
    }
    spec.inputs[0] = builder_.Known(DataType::kBool, {}, {fork_.condition});
    spec.inputs.insert(spec.inputs.end(), fork_.inputs.begin(), fork_.inputs.end());
    if (fork_.written != nullptr) spec.attrs = fork_.written->attrs();
    spec.attrs[std::string(kSubgraphsTyped)] = true;
    spec.attrs.erase(std::string(kShapeLocked));
    if (fork_.kind == Kind::kCases) {
      spec.attrs[std::string(kSplitByRank)] = true;
      ++builder_.context().rank_splits;
    }
    return builder_.Add(std::move(spec));
  }

  static bool OnlyChecks(const Graph& branch) {
    return branch.node_count() == branch.InputNodes().size() + 1;
  }

  void HoistChecks(const Graph& branch, Expr taken) {
    for (Check check : branch.checks()) {
      if (check.condition == taken) continue;
      check.condition = Or(Not(taken), check.condition);
      builder_.graph().AddCheck(std::move(check));
    }
  }

  CoreBuilder& builder_;
  const Fork& fork_;
  std::array<std::unique_ptr<Branch>, 2> branches_;
  std::vector<std::pair<Dims, size_t>> condition_ports_;
};

// With a rank that its author never met, a node may well ask for what we do not support.
bool IsFaultOfRun(const Error& error, Kind kind) {
  return error.code() == Code::kShapeMismatch ||
         (kind == Kind::kCases &&
          (error.code() == Code::kUnsupported || error.code() == Code::kInvalidGraph));
}

}  // namespace

std::vector<Alternatives> AddFork(CoreBuilder& builder, const Fork& fork) {
  if (fork.condition.is_constant())
    return fork.build(builder, fork.inputs, fork.condition == 0 ? 1 : 0);
  std::array<std::unique_ptr<Branch>, 2> branches;
  for (const size_t index : {0, 1}) {
    try {
      branches[index] = std::make_unique<Branch>(builder, fork, index);
    } catch (const Error& error) {
      if (!IsFaultOfRun(error, fork.kind)) throw;
      builder.graph().AddCheck(
          {index == 0 ? Not(fork.condition) : fork.condition, {error.what()}, {}});
      return fork.build(builder, fork.inputs, 1 - index);
    }
  }
  return ForkBuilder(builder, fork, std::move(branches)).Build();
}

}  // namespace ge
