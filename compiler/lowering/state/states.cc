#include "compiler/lowering/state/states.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "compiler/lowering/state/outcomes.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

bool Mentions(std::span<const Expr> sizes, Expr symbol) {
  return std::ranges::count(SymbolsOf(sizes), symbol) > 0;
}

// Whether `next` adds something to `size`, perhaps up to a limit. A broadcast does not.
bool Lengthens(Expr next, Expr size) {
  return Mentions({&next, 1}, size) && Provably(Less(1, Substitute(next, [](Expr) { return 1; })));
}

// Whether `value` begins with the elements of `past`, whose length is `size`, however it is laid
// out.
bool BeginsWith(const Value& value, const Value& past, Expr size) {
  if (&value == &past) return true;
  const Node& node = value.producer();
  if (node.Is("ConcatD")) {
    return std::ranges::all_of(node.inputs(), [&](const Value* part) {
      return (part != node.input(0) && !Mentions(part->dims(), size)) ||
             BeginsWith(*part, past, size);
    });
  }
  const bool moves =
      node.Is("Transpose") || node.Is("Reshape") || node.Is("Window") || node.Is("Cast");
  return moves && BeginsWith(*node.input(0), past, size);
}

class StateFinder {
 public:
  StateFinder(const Graph& source, Graph& core, std::span<const StatePair> pairs, StatePair pair)
      : inputs_(source.InputNodes()),
        pairs_(pairs),
        input_(*inputs_[pair.input]),
        dims_(input_.output()->dims()),
        changes_(OutcomesOf(core, pair)),
        state_{pair} {
    CheckTypes(*core.outputs()[pair.output], source.output_names()[pair.output]);
    is_ever_kept_ = std::erase_if(changes_, Keeps) > 0;
    if (std::ranges::any_of(changes_, TakesStandIn)) {
      throw Error(Code::kUnsupported,
                  "--state: a branch gives an empty stand-in for '{}', and other nodes read it, so "
                  "the state would be lost; make that result of the If the model's output, or "
                  "leave the pair out and feed it yourself",
                  source.output_names()[pair.output]);
    }
    // A branch of another rank fails any run that takes it.
    std::erase_if(changes_,
                  [&](const StateOutcome& change) { return change.next().rank() != dims_.size(); });
  }

  State Find() {
    std::vector<size_t> growing;
    for (size_t axis = 0; axis < dims_.size(); ++axis) {
      if (Grows(axis)) growing.push_back(axis);
    }
    state_.grows = !growing.empty();
    if (state_.grows) state_.axis = growing[0];
    for (const StateOutcome& change : changes_) {
      if (const std::optional<InPlaceUpdate> update = MatchInPlace(change))
        state_.axis = update->axis;
    }
    if (growing == std::vector{state_.axis} && OnlyAppends()) {
      state_.rewind = fb::Rewind::Truncate;
    } else if (is_ever_kept_ && std::ranges::all_of(changes_, IgnoresPast)) {
      state_.rewind = fb::Rewind::Keep;
    }
    FindStart(growing);
    return state_;
  }

 private:
  void CheckTypes(const Value& output, const std::string& name) const {
    const auto may_be_equal = [](Expr a, Expr b) {
      return a == b || !a.is_constant() || !b.is_constant();
    };
    if (output.dtype() == input_.output()->dtype() &&
        (!output.type().dims || std::ranges::equal(output.dims(), dims_, may_be_equal))) {
      return;
    }
    throw Error(Code::kInvalidArgument,
                "--state: the output '{}' is {}, which the input '{}', {}, cannot take; pair "
                "tensors of one type, and leave a size that grows open, as -1 in --input_shape",
                name, ToString(output.type()), input_.name(), ToString(input_.output()->type()));
  }

  bool Grows(size_t axis) const {
    return !dims_[axis].is_constant() &&
           std::ranges::any_of(changes_, [&](const StateOutcome& change) {
             const std::optional<InPlaceUpdate> update = MatchInPlace(change);
             if (update) return update->concat != nullptr && update->axis == axis;
             return Lengthens(change.next().dims()[axis], dims_[axis]);
           });
  }

  // The first run of a merged decoder has a branch of its own.
  bool OnlyAppends() const {
    const Expr size = dims_[state_.axis];
    return std::ranges::all_of(changes_, [&](const StateOutcome& change) {
      if (IgnoresPast(change)) return true;
      if (const std::optional<InPlaceUpdate> update = MatchInPlace(change))
        return update->OnlyAppends() && update->axis == state_.axis;
      if (change.past == nullptr) return false;
      const Expr added = change.next().dims()[state_.axis] - size;
      return !Mentions({&added, 1}, size) && BeginsWith(change.next(), *change.past, size);
    });
  }

  // The first axis of an input that is fed, whose name `accept` takes.
  std::optional<fb::StartSize> FindInputSize(const auto& accept) const {
    for (uint32_t index = 0; index < inputs_.size(); ++index) {
      if (std::ranges::count(pairs_, index, &StatePair::input) > 0) continue;
      for (uint32_t axis = 0; axis < inputs_[index]->output()->rank(); ++axis) {
        if (accept(DimName(*inputs_[index], axis)))
          return fb::StartSize(static_cast<int32_t>(index), axis, 0);
      }
    }
    return std::nullopt;
  }

  std::optional<fb::StartSize> KnownStart(size_t axis, bool grows) const {
    const Expr size = dims_[axis];
    if (size.is_constant()) return Fixed(*size.constant());
    if (grows && size.bounds().min > 0) {
      throw Error(Code::kInvalidArgument,
                  "--state: '{}' starts empty, so the range of its axis {} in --input_shape must "
                  "begin at 0",
                  input_.name(), axis);
    }
    if (grows) return Fixed(0);
    const std::string name = DimName(input_, axis);
    const auto is_namesake = [&](const std::string& other) {
      return !name.empty() && other == name;
    };
    if (const std::optional<fb::StartSize> namesake = FindInputSize(is_namesake)) return namesake;
    for (const StateOutcome& change : changes_) {
      // GroupQueryAttention's result has the sizes of its cache, which exporters leave open.
      const std::optional<InPlaceUpdate> update = MatchInPlace(change);
      const bool scatters = update && update->scatter != nullptr && update->axis != axis;
      const Value& written = scatters ? *update->scatter->input(2) : change.next();
      if (const std::optional<int64_t> given = written.dims()[axis].constant())
        return Fixed(*given);
    }
    return std::nullopt;
  }

  // Of the sizes that nothing tells, one is taken for the batch, and the others are as small as may
  // be.
  void FindStart(const std::vector<size_t>& growing) {
    std::vector<std::optional<fb::StartSize>> known;
    for (size_t axis = 0; axis < dims_.size(); ++axis)
      known.push_back(KnownStart(axis, std::ranges::count(growing, axis) > 0));
    bool has_batch =
        std::ranges::any_of(known, [](const auto& start) { return start && start->input() >= 0; });
    for (size_t axis = 0; axis < dims_.size(); ++axis) {
      std::optional<fb::StartSize> start = known[axis];
      if (!start && !std::exchange(has_batch, true))
        start = FindInputSize([](const std::string&) { return true; });
      state_.start.push_back(start.value_or(Fixed(dims_[axis].bounds().min)));
    }
  }

  static fb::StartSize Fixed(int64_t size) { return {-1, 0, size}; }

  std::vector<Node*> inputs_;
  std::span<const StatePair> pairs_;
  const Node& input_;
  const Dims& dims_;
  std::vector<StateOutcome> changes_;
  bool is_ever_kept_ = false;
  State state_;
};

}  // namespace

std::vector<State> FindStates(const Graph& source, Graph& core, std::span<const StatePair> pairs) {
  std::vector<State> states;
  for (const StatePair pair : pairs)
    states.push_back(StateFinder(source, core, pairs, pair).Find());
  return states;
}

}  // namespace ge
