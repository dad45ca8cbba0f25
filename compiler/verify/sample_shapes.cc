#include "compiler/verify/sample_shapes.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/lowering/core/rebuild.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/lowering/plan/model_interface.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using Condition = SampleShapes::Condition;
using Kind = Expr::Kind;
using Sizes = std::unordered_map<Expr, int64_t, ExprHash>;  // By symbol.

constexpr int64_t kLongestAxis = int64_t{1} << 22U;
constexpr int64_t kLongestOptionalAxis = 8192;
constexpr int kMaxMoves = 1000;

struct Guess {
  std::array<int64_t, 4> by_axis;  // Later axes have the last.
  int64_t samples = 0;             // If not 0, for the last axis of a float input.
  bool trusts_names = true;        // That sizes which the exporter named alike are equal.
};

// Unequal sizes come first, since they show swapped axes.
constexpr auto kGuesses = std::to_array<Guess>({{{2, 5, 7, 3}},
                                                {{3, 9, 4, 6}},
                                                {{2, 5, 7, 3}, 0, false},
                                                {{2, 2, 2, 2}},
                                                {{1, 32, 32, 32}},
                                                {{1, 1, 1, 1}, 256},
                                                {{1, 1, 1, 1}, 512},
                                                {{2, 3, 64, 64}},
                                                {{1, 1, 1, 1}, 4096},
                                                {{1, 1, 1, 1}, 16000},
                                                {{1, 3, 224, 224}},
                                                {{1, 1, 1, 1}}});

// Expressions share their parts, so it keeps what it has worked out.
class Evaluator {
 public:
  explicit Evaluator(Sizes sizes) : known_(std::move(sizes)) {}

  // Nothing if it overflows.
  std::optional<int64_t> Try(Expr expr) {
    try {
      return Of(expr);
    } catch (const rt2::Error&) {
      return std::nullopt;
    }
  }
  bool Holds(Expr condition) { return Try(condition).value_or(0) != 0; }

 private:
  int64_t Of(Expr expr) {
    if (expr.is_constant()) return *expr.constant();
    if (const auto found = known_.find(expr); found != known_.end()) return found->second;
    Dims operands;
    for (const Expr operand : expr.operands()) operands.emplace_back(Of(operand));
    return known_[expr] = Combine(expr.kind(), operands).constant().value_or(0);
  }

  Sizes known_;
};

void CollectParts(Expr expr, std::unordered_set<Expr, ExprHash>& seen, Dims& parts) {
  if (!seen.insert(expr).second) return;
  parts.push_back(expr);
  for (const Expr operand : expr.operands()) CollectParts(operand, seen, parts);
}

// Mends the first condition that fails, again and again, by giving some symbols one new size.
class Solver {
 public:
  // The symbols of a group change together, and those of no group never.
  Solver(std::vector<Condition> conditions, Sizes sizes, std::vector<Dims> groups)
      : conditions_(std::move(conditions)), sizes_(std::move(sizes)), groups_(std::move(groups)) {}

  Sizes Run() {
    for (int moves = 0; moves < kMaxMoves; ++moves) {
      const size_t failing = FirstFailing(sizes_, conditions_.size());
      if (failing == conditions_.size()) break;
      if (Mend(failing, Move::kKeepingEarlier)) continue;
      if (!conditions_[failing].required) {
        conditions_[failing].holds = 1;
      } else if (!Mend(failing, Move::kForGood) && !Mend(failing, Move::kToOne)) {
        break;
      }
    }
    return sizes_;
  }

 private:
  enum class Move : uint8_t {
    kKeepingEarlier,
    kForGood,  // It may break earlier conditions, which other symbols must then mend.
    kToOne,    // The last resort, since a size of 1 passes by being broadcast.
  };

  size_t FirstFailing(const Sizes& sizes, size_t end) const {
    Evaluator evaluator(sizes);
    size_t index = 0;
    while (index < end && evaluator.Holds(conditions_[index].holds)) ++index;
    return index;
  }

  Sizes With(const Dims& symbols, int64_t size) const {
    Sizes sizes = sizes_;
    for (const Expr symbol : symbols)
      sizes[symbol] = std::clamp(size, symbol.bounds().min, symbol.bounds().max);
    return sizes;
  }

  // Each group that the condition names; each with all that are equal to it now; and all of them.
  std::vector<Dims> Movable(Expr condition) const {
    const Dims named = SymbolsOf({&condition, 1});
    std::vector<Dims> sets;
    Dims all;
    for (const Dims& group : groups_) {
      if (std::ranges::find_first_of(group, named) == group.end()) continue;
      sets.push_back(group);
      all.insert(all.end(), group.begin(), group.end());
    }
    for (size_t i = 0, count = sets.size(); i < count; ++i) {
      Dims equal;
      for (const Dims& group : groups_) {
        if (sizes_.at(group[0]) == sizes_.at(sets[i][0]))
          equal.insert(equal.end(), group.begin(), group.end());
      }
      if (std::ranges::count(sets, equal) == 0) sets.push_back(std::move(equal));
    }
    if (!all.empty() && std::ranges::count(sets, all) == 0) sets.push_back(std::move(all));
    return sets;
  }

  // The least size at which the sides of a comparison have changed places, if they do so once.
  int64_t TurningPoint(Expr comparison, const Dims& symbols, int64_t limit) const {
    const auto is_less = [&](int64_t size) {
      Evaluator evaluator(With(symbols, size));
      return evaluator.Try(comparison.operands()[0]) < evaluator.Try(comparison.operands()[1]);
    };
    const bool at_first = is_less(1);
    int64_t low = 1;
    int64_t high = limit;
    if (is_less(high) == at_first) return low;
    while (high - low > 1) {
      const int64_t middle = low + ((high - low) / 2);
      (is_less(middle) == at_first ? low : high) = middle;
    }
    return high;
  }

  // Larger ones first, as the present size may be the least that an earlier condition allows.
  Ints Candidates(const Condition& condition, const Dims& symbols) const {
    const int64_t limit = condition.required ? kLongestAxis : kLongestOptionalAxis;
    const int64_t now = sizes_.at(symbols[0]);
    std::set<int64_t> sizes;
    for (int64_t step = 1; step <= 32; ++step)
      sizes.insert({step, now + step, 32 * step, now * step});
    std::unordered_set<Expr, ExprHash> seen;
    Dims parts;
    CollectParts(condition.holds, seen, parts);
    Ints anchors = {now};
    Ints strides = {2, 8, 32, 64};
    for (const Expr part : parts) {
      if (part.is_constant()) {
        if (*part.constant() > 1 && *part.constant() <= limit) strides.push_back(*part.constant());
      } else if (part.kind() == Kind::kEqual || part.kind() == Kind::kLess) {
        const int64_t turn = anchors.emplace_back(TurningPoint(part, symbols, limit));
        sizes.insert({turn - 1, turn});
      }
    }
    for (const int64_t anchor : anchors) {
      for (const int64_t stride : strides) sizes.insert(((anchor / stride) + 1) * stride);
    }
    Ints ordered(sizes.lower_bound(2), sizes.upper_bound(limit));
    std::ranges::stable_partition(ordered, [now](int64_t size) { return size > now; });
    return ordered;
  }

  bool Mend(size_t index, Move move) {
    const Condition& condition = conditions_[index];
    for (const Dims& symbols : Movable(condition.holds)) {
      for (const int64_t size : move == Move::kToOne ? Ints{1} : Candidates(condition, symbols)) {
        Sizes sizes = With(symbols, size);
        if (!Evaluator(sizes).Holds(condition.holds)) continue;
        if (move == Move::kKeepingEarlier && FirstFailing(sizes, index) < index) continue;
        sizes_ = std::move(sizes);
        if (move != Move::kKeepingEarlier) {
          std::erase_if(groups_, [&](const Dims& group) {
            return std::ranges::count(symbols, group[0]) > 0;
          });
        }
        return true;
      }
    }
    return false;
  }

  std::vector<Condition> conditions_;
  Sizes sizes_;
  std::vector<Dims> groups_;
};

Dims InputSymbols(const Graph& graph) {
  Dims sizes;
  for (const Node* input : graph.InputNodes())
    sizes.insert(sizes.end(), input->output()->dims().begin(), input->output()->dims().end());
  return SymbolsOf(sizes);
}

int64_t FirstSize(const Guess& guess, const Value& input, size_t axis) {
  const bool holds_samples =
      guess.samples > 0 && axis + 1 == input.rank() && IsFloat(input.dtype());
  return holds_samples ? guess.samples : guess.by_axis.at(std::min(axis, guess.by_axis.size() - 1));
}

// That a size named "a + b" is the sum of those named so. A model that only gathers from its mask
// has no check that would tell.
Dims SumsInNames(const Graph& graph) {
  std::map<std::string, Expr> named;
  for (const Node* input : graph.InputNodes()) {
    for (size_t axis = 0; axis < input->output()->rank(); ++axis)
      named.emplace(DimName(*input, axis), input->output()->dims()[axis]);
  }
  named.erase("");
  Dims conditions;
  for (const auto& [name, size] : named) {
    const size_t plus = name.find('+');
    if (plus == std::string::npos) continue;
    const auto first = named.find(std::string(rt2::Trim(name.substr(0, plus))));
    const auto second = named.find(std::string(rt2::Trim(name.substr(plus + 1))));
    if (first != named.end() && second != named.end())
      conditions.push_back(Equal(size, first->second + second->second));
  }
  return conditions;
}

}  // namespace

SampleShapes::SampleShapes(const Graph& graph, std::optional<Gears> gears)
    : graph_(graph), gears_(std::move(gears)) {
  if (InputSymbols(graph).empty()) return;
  std::vector<SubgraphInput> inputs;
  for (const Node* input : graph.InputNodes()) inputs.push_back({input->output()->type()});
  const LoweringOptions options = {.optimize = false};
  CoreContext context = {.options = options, .evaluator = kEvaluator};
  AddConditions(*BuildCoreGraph(graph, inputs, context));
}

void SampleShapes::AddConditions(Graph& core) {
  const Dims symbols = InputSymbols(graph_);
  const std::unordered_set<Expr, ExprHash> open(symbols.begin(), symbols.end());
  std::unordered_set<Expr, ExprHash> seen;
  const auto add = [&](Expr holds, bool required) {
    if (holds.is_constant() || !seen.insert(holds).second) return;
    const auto is_open = [&](Expr symbol) { return open.contains(symbol); };
    if (std::ranges::all_of(SymbolsOf({&holds, 1}), is_open))
      conditions_.push_back({holds, required});
  };
  for (const Graph* part : WithSubgraphs(core)) {
    for (const Check& check : part->checks()) add(check.condition, part == &core);
  }
  for (const Expr sum : SumsInNames(graph_)) add(sum, false);
  // An axis that strides have shrunk to one element, or none, hides most faults.
  for (const Node* node : core.Nodes()) {
    for (const Value* output : node->outputs()) {
      for (const Expr size : output->type().dims.value_or(Dims())) {
        if (!open.contains(size)) add(Less(1, size), false);
      }
    }
  }
}

size_t SampleShapes::GuessCount() { return kGuesses.size(); }

std::vector<Ints> SampleShapes::Solve(size_t guess, size_t gear) const {
  const std::vector<Node*> inputs = graph_.InputNodes();
  Sizes sizes;
  for (const Gears::Slot& slot : gears_ ? gears_->slots : std::vector<Gears::Slot>())
    sizes[inputs[slot.input]->output()->dims()[slot.axis]] = gears_->values[gear][slot.column];
  std::vector<Dims> groups;
  std::map<std::string, size_t> group_named;
  for (const Node* input : inputs) {
    const Value& value = *input->output();
    for (size_t axis = 0; axis < value.rank(); ++axis) {
      for (const Expr symbol : SymbolsOf({&value.dims()[axis], 1})) {
        if (sizes.contains(symbol)) continue;
        const std::string name = kGuesses.at(guess).trusts_names ? DimName(*input, axis) : "";
        const size_t group =
            name.empty() ? groups.size() : group_named.emplace(name, groups.size()).first->second;
        const int64_t size = group < groups.size() ? sizes.at(groups[group][0])
                                                   : FirstSize(kGuesses.at(guess), value, axis);
        sizes[symbol] = std::clamp(size, symbol.bounds().min, symbol.bounds().max);
        (group < groups.size() ? groups[group] : groups.emplace_back()).push_back(symbol);
      }
    }
  }
  Evaluator solution(Solver(conditions_, std::move(sizes), std::move(groups)).Run());
  std::vector<Ints> shapes;
  for (const Node* input : inputs) {
    Ints& shape = shapes.emplace_back();
    for (const Expr size : input->output()->dims()) shape.push_back(solution.Try(size).value_or(0));
  }
  return shapes;
}

}  // namespace ge
