// A Loop in a core graph: see AddLoop in control_flow.h.
//
// A carried value that changes its rank is carried once in each of its ranks, with a number that
// says which of them holds. A stacked value with alternatives is stacked once in each rank.
#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/ir/not_yet_known.h"
#include "compiler/lowering/core/control_flow.h"
#include "compiler/lowering/core/rebuild.h"
#include "compiler/ops/core/control_flow.h"
#include "compiler/ops/core/sequence_type.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Values = std::vector<Value*>;

constexpr size_t kMostRanks = 8;  // Of one carried value.

class InsideLoop {
 public:
  InsideLoop(CoreContext& context, Expr trip) : trips_(context.trips) { trips_.push_back(trip); }
  InsideLoop(const InsideLoop&) = delete;
  InsideLoop& operator=(const InsideLoop&) = delete;
  ~InsideLoop() { trips_.pop_back(); }

 private:
  Dims& trips_;
};

// Where a value lies among the carried values or the stacked ones of the core Loop.
struct Places {
  std::vector<size_t> ranks;
  std::vector<size_t> of_rank;
  size_t of_choice = 0;  // If there are several ranks: that of the number that chooses one.

  bool by_elements = false;  // It is the type of a sequence, and `ranks` tell its elements' apart.

  size_t RankOf(const Alternative& one) const {
    const std::optional<SequenceType> type =
        by_elements ? SequenceType::In(*one.value) : std::nullopt;
    return type ? type->rank - SequenceType::kNoElement : one.dims().size();
  }

  size_t Find(size_t rank) const { return std::ranges::find(ranks, rank) - ranks.begin(); }

  Alternatives In(std::span<Value* const> values, Expr choice) const {
    Alternatives alternatives;
    for (const size_t place : of_rank)
      alternatives.push_back({values[place], Equal(choice, std::ssize(alternatives))});
    return alternatives;
  }
};

// A trip gave a carried value a rank that it has no place for.
struct NewRank {
  size_t index;
  size_t rank;
  Dims dims;
  std::optional<Dims> sequence_type;
};

// A trip showed that the rank of a carried sequence's elements depends on the run.
struct OpenElementRank {
  size_t index;
};

bool ElementRanksDiffer(const Value& before, const Alternatives& after) {
  std::optional<Dims> all = SequenceTypeContents(before);
  for (const Alternative& one : after) all = JoinSequenceTypes(all, *one.value);
  const std::optional<SequenceType> type = SequenceType::Decode(all);
  return type && type->rank == SequenceType::kVaries;
}

class LoopBuilder {
 public:
  LoopBuilder(CoreBuilder& builder, const Node& node, std::span<Value* const> inputs)
      : builder_(builder), node_(node), inputs_(inputs.begin(), inputs.end()) {
    if (inputs_.size() < kFirstCarriedInput) inputs_.resize(kFirstCarriedInput);
    for (const size_t count = CarriedCount(node); starts_.size() < count;) {
      Value* start = inputs_[kFirstCarriedInput + starts_.size()];
      carried_.push_back({{start->rank()}, {starts_.size()}});
      starts_.push_back(start);
    }
  }

  std::vector<Alternatives> Build() {
    try {
      while (!TryBuildBody()) {
      }
    } catch (const MissingElement& error) {
      if (!RuleOutTrips(error)) throw;
      return WithOneAlternative(std::span(starts_).first(carried_.size()));
    }
    builder_.set_origin(node_.name());
    NodeSpec spec = {.type = node_.type(),
                     .inputs = CoreInputs(),
                     .attrs = node_.attrs(),
                     .output_count = body_->outputs().size() - kFirstCarriedResult,
                     .name = node_.name()};
    spec.attrs["num_carried"] = std::ssize(starts_);
    spec.attrs[std::string(kSubgraphsTyped)] = true;
    spec.attrs.erase(std::string(kShapeLocked));
    RequireCondition();
    for (const size_t port : {0, 1}) {
      if (inputs_[port] == nullptr) continue;
      const DataType dtype = port == 0 ? DataType::kInt64 : DataType::kBool;
      spec.inputs[port] = builder_.Known(dtype, {}, {ReadScalar(builder_, inputs_[port], dtype)});
    }
    spec.subgraphs.push_back(std::move(body_));
    const Values outputs = builder_.Add(std::move(spec));
    std::vector<Alternatives> results = CarriedIn(builder_, outputs);
    for (const Places& places : stacked_) results.push_back(StackedIn(places, outputs));
    return results;
  }

 private:
  // Has the runs that enter the body fail. False if all do, or if the results need a body.
  bool RuleOutTrips(const Error& error) {
    builder_.set_origin(node_.name());
    Expr enters = 1;
    if (inputs_[0] != nullptr) enters = Less(0, ReadScalar(builder_, inputs_[0], DataType::kInt64));
    if (inputs_[1] != nullptr)
      enters = And(enters, ReadScalar(builder_, inputs_[1], DataType::kBool));
    if (enters == 1 || carried_.size() < node_.output_count()) return false;
    if (enters != 0) builder_.graph().AddCheck({Not(enters), {error.what()}, {}});
    return true;
  }

  Values CoreInputs() const {
    Values inputs = inputs_;
    inputs.insert(inputs.begin() + std::ssize(carried_) + kFirstCarriedInput,
                  starts_.begin() + std::ssize(carried_), starts_.end());
    return inputs;
  }

  // A node with the core Loop's inputs, and as many ports.
  Node& AddOutline() const {
    NodeSpec spec = CopyOf(node_);
    spec.inputs = CoreInputs();
    Graph& body = *spec.subgraphs.at(0);
    for (size_t added = carried_.size(); added < starts_.size(); ++added) {
      body.SetInput(*body.net_output(), body.outputs().size(), body.AddInput("", {}));
      ++*spec.output_count;
    }
    spec.attrs["num_carried"] = std::ssize(starts_);
    return builder_.graph().AddNode(std::move(spec));
  }

  bool TryBuildBody() {
    Node& outline = AddOutline();
    const auto remove_outline = [&] {
      builder_.graph().RemoveNode(outline);
      builder_.graph().FreeNode(outline);
    };
    bool built = false;
    try {
      InferLoopToFixpoint(outline, [&](std::span<const SubgraphInput> inputs) -> const Graph& {
        BuildBody(inputs);
        return *body_;
      });
      built = true;
    } catch (const NewRank& rank) {
      AddPlace(rank);
    } catch (const OpenElementRank& open) {
      Places& places = carried_[open.index];
      places.by_elements = true;
      places.ranks = {places.RankOf({starts_[open.index]})};
    } catch (const Error&) {
      remove_outline();
      throw;
    }
    remove_outline();
    return built;
  }

  void AddPlace(const NewRank& rank) {
    Places& places = carried_[rank.index];
    if (places.ranks.size() == kMostRanks) {
      throw NotYetKnown(
          rt2::Text("{}: its carried value {} keeps changing its rank, and may have only {} ranks",
                    node_.Label(), rank.index, kMostRanks));
    }
    builder_.set_origin(node_.name());
    if (places.ranks.size() == 1) {
      places.of_choice = starts_.size();
      starts_.push_back(builder_.Size(0));
    }
    places.ranks.push_back(rank.rank);
    places.of_rank.push_back(starts_.size());
    starts_.push_back(rank.sequence_type
                          ? builder_.Sizes(*rank.sequence_type)
                          : StandIn(builder_, starts_[rank.index]->dtype(), rank.dims));
  }

  void BuildBody(std::span<const SubgraphInput> types) {
    const Graph& source = node_.subgraph(0);
    const InsideLoop inside(builder_.context(), types[0].elements->front());
    body_ = NewCoreGraph(source.name(), builder_.context());
    CoreBuilder inner(*body_, builder_.context());
    std::vector<std::string> names;
    for (const Node* input : source.InputNodes()) names.push_back(input->name());
    names.insert(names.begin() + std::ssize(carried_) + kFirstCarriedInput,
                 starts_.size() - carried_.size(), "");
    Values inputs;
    for (const SubgraphInput& type : types)
      inputs.push_back(AddCoreInput(inner, type, names[inputs.size()]));
    inner.set_origin(node_.name());

    const auto state = std::span(inputs).subspan(kFirstCarriedInput, starts_.size());
    std::vector<Alternatives> arguments = CarriedIn(inner, state);
    arguments.insert(arguments.begin(), {{{inputs[0]}}, {{inputs[1]}}});
    for (Value* captured : std::span(inputs).subspan(kFirstCarriedInput + starts_.size()))
      arguments.push_back({{captured}});
    std::vector<Alternatives> results = Inline(inner, source, arguments);
    inner.set_origin(node_.name());

    Values outputs(state.begin(), state.end());
    for (size_t index = 0; index < carried_.size(); ++index) {
      const Places& places = carried_[index];
      const Alternatives& result = results[kFirstCarriedResult + index];
      if (!places.by_elements && ElementRanksDiffer(*state[index], result))
        throw OpenElementRank{index};
      for (const Alternative& next : result) {
        if (places.Find(places.RankOf(next)) == places.ranks.size())
          throw NewRank{index, places.RankOf(next), next.dims(), SequenceTypeContents(*next.value)};
      }
      Place(inner, result, places, outputs);
    }
    stacked_.clear();
    for (const Alternatives& row :
         std::span(results).subspan(kFirstCarriedResult + carried_.size()))
      stacked_.push_back(Stack(inner, row, outputs));
    if (results[0].size() > 1) {
      for (Alternative& again : results[0]) again.view = Dims();
    }
    outputs.insert(outputs.begin(), Join(inner, node_.name(), results[0]));
    body_->SetOutputs(std::move(outputs));
    inner.RemoveDeadNodes();
  }

  // The places of the ranks that do not hold keep what `outputs` has there.
  void Place(CoreBuilder& inner, const Alternatives& value, const Places& places,
             Values& outputs) const {
    Expr choice = 0;
    for (size_t i = 0; i < places.ranks.size(); ++i) {
      Alternatives own = value;
      std::erase_if(own,
                    [&](const Alternative& one) { return places.RankOf(one) != places.ranks[i]; });
      for (const Alternative& one : own) choice = choice + (one.when * static_cast<int64_t>(i));
      Value*& output = outputs[places.of_rank[i]];
      if (own.size() < value.size()) own.push_back({output});
      output = Join(inner, node_.name(), own);
    }
    if (places.ranks.size() > 1)
      outputs[places.of_choice] = inner.Known(DataType::kInt64, {}, {choice});
  }

  Places Stack(CoreBuilder& inner, const Alternatives& row, Values& outputs) const {
    Places places;
    for (const Alternative& one : row) {
      if (places.Find(one.dims().size()) < places.ranks.size()) continue;
      places.ranks.push_back(one.dims().size());
      places.of_rank.push_back(outputs.size());
      outputs.push_back(row.size() > 1 ? StandIn(inner, one.value->dtype(), one.dims()) : nullptr);
    }
    if (places.ranks.size() > 1) {
      places.of_choice = outputs.size();
      outputs.push_back(nullptr);
    }
    Place(inner, row, places, outputs);
    return places;
  }

  std::vector<Alternatives> CarriedIn(CoreBuilder& builder, std::span<Value* const> values) const {
    std::vector<Alternatives> all;
    for (const Places& places : carried_) {
      all.push_back(places.In(
          values, places.ranks.size() > 1 ? builder.ReadInts(values[places.of_choice])[0] : 0));
    }
    return all;
  }

  Alternatives StackedIn(const Places& places, const Values& outputs) const {
    if (places.ranks.size() == 1) return places.In(outputs, 0);
    const auto extreme = [&](const char* op) {
      return builder_.ReadInts(builder_.Reduce(op, outputs[places.of_choice], {0}, false))[0];
    };
    // With no trip, the greatest is negative and the least is above it.
    const Expr greatest = extreme("ReduceMax");
    builder_.graph().AddCheck(
        {LessEqual(greatest, extreme("ReduceMin")),
         {node_.Label() + ": it stacks values that change their rank from trip to trip"},
         {}});
    return places.In(outputs, Max(greatest, 0));
  }

  void RequireCondition() const {
    const Value& again = *body_->outputs()[0];
    if (inputs_[1] != nullptr &&
        (again.dtype() != DataType::kBool || Provably(NotEqual(Product(again.dims()), 1)))) {
      throw Error(Code::kInvalidGraph, "{}: the first output of its body must be one bool, not {}",
                  node_.Label(), ToString(again.type()));
    }
  }

  CoreBuilder& builder_;
  const Node& node_;
  Values inputs_;
  Values starts_;  // Those of the model's Loop, and then those that further ranks have added.
  std::vector<Places> carried_;
  std::vector<Places> stacked_;
  std::unique_ptr<Graph> body_;
};

}  // namespace

std::vector<Alternatives> AddLoop(CoreBuilder& builder, const Node& node,
                                  std::span<Value* const> inputs) {
  return LoopBuilder(builder, node, inputs).Build();
}

}  // namespace ge
