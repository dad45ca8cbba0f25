// Joins products that read the same rows, such as those for queries, keys and values.
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/lowering/core/block_weights.h"
#include "compiler/lowering/core/coded_weights.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

// Joined weights are in memory all at once while the file is written.
constexpr int64_t kMaxJoinedWeights = int64_t{1} << 24;

using Products = std::vector<const Node*>;

struct Siblings {
  Products nodes;
  // Set where the first block has joined their weights, maybe with others.
  const Value* joined_weights = nullptr;
  Ints first_columns;  // Of each in the joined weights, in rising order.
};

const Value& WeightsOf(const Node* product) { return *product->input(kWeights); }
int64_t ColumnsOf(const Node* product) { return *WeightsOf(product).dims()[1].constant(); }
bool HasLargeWeights(const Node* product) { return IsLargeWeight(WeightsOf(product)); }

bool HasOnlyABias(const Node* product) {
  return !HasOperands(*product) && ActivationOf(*product).kind == rt2::ActivationKind::kNone;
}

// The products with a constant matrix, by the rows that they read and by the type that the matrix
// is stored in. To join two types would widen one.
std::vector<Products> GroupByRows(const RewriteRun& run) {
  std::vector<Products> groups;
  std::map<std::tuple<const Value*, DataType, DataType, std::string, int>, size_t> places;
  VisitEach(run.Nodes({"BatchMatMulV2", "FusedMatMul"}), [&](const Node& product) {
    const Value& weights = WeightsOf(&product);
    if (weights.dtype() != DataType::kFloat || !IsConstant(weights) || weights.rank() != 2) return;
    if (product.input(kX)->uses().size() == 1 && !run.follows()) return;
    const BlockWeights blocks = BlockWeightsOf(weights).value_or(BlockWeights{.channel_axis = 1});
    const Coding coding = blocks.form.empty() && HasNarrowSource(weights)
                              ? CodingOf(weights, run.evaluator())
                              : Coding();
    // Joined, they could not share their scales.
    if (coding.axis == 0 || blocks.channel_axis == 0) return;
    const int bits = blocks.first != nullptr ? StoredBits(*blocks.first) : 0;
    const auto [place, is_new] = places.try_emplace(
        {product.input(kX), coding.codes, coding.rounding, blocks.form, bits}, groups.size());
    (is_new ? groups.emplace_back() : groups[place->second]).push_back(&product);
  });
  return groups;
}

// Those of a group that could be one product, if no other read their weights.
Products Joinable(RewriteRun& run, const Products& group) {
  if (group.size() < 2) return {};
  Products members;
  std::set<const Value*> seen;
  int64_t count = 0;
  for (const Node* product : group) {
    const int64_t own = *Product(WeightsOf(product).dims()).constant();
    if (!HasOnlyABias(product)) {
      run.Report(
          {product,
           "it reads the same rows as {}, but has an activation, residual or gate of its own",
           {group[product == group[0] ? 1 : 0]}});
    } else if (count + own > kMaxJoinedWeights) {
      run.Report(
          {product, "joined, the weights would be more than {} numbers", {kMaxJoinedWeights}});
    } else if (HasLargeWeights(product) && !seen.insert(&WeightsOf(product)).second) {
      run.Report({product, "a sibling has the same weights, which would be stored twice"});
    } else {
      count += own;
      members.push_back(product);
    }
  }
  // Branches that list the same products in another order then agree.
  std::ranges::stable_sort(members, {}, [](const Node* product) {
    return WeightsOf(product).producer().constant_number();
  });
  return members;
}

WantedForms FormsOf(const std::vector<Products>& groups) {
  WantedForms forms;
  std::map<std::string, size_t> numbers;
  for (const Products& group : groups) {
    if (group.size() < 2) continue;
    std::string keys;
    for (const Node* product : group) keys += ConstantKey(WeightsOf(product)) + ' ';
    const size_t number = numbers.try_emplace(std::move(keys), numbers.size()).first->second;
    for (const Node* product : group) forms[product] = std::to_string(number);
  }
  return forms;
}

// Returns whether any product was taken out. `whole_groups` takes its siblings with it.
bool DropSharedWeights(RewriteRun& run, std::vector<Products>& groups, bool whole_groups) {
  const auto conflicts = FindConflicts(run.graphs(), FormsOf(groups));
  for (Products& group : groups) {
    const size_t dropped = std::erase_if(group, [&](const Node* product) {
      const auto conflict = conflicts.find(product);
      if (conflict == conflicts.end()) return false;
      run.Report({product,
                  "its weights are also read by {}, so joining them would store them twice",
                  {conflict->second}});
      return true;
    });
    if (whole_groups && dropped > 0) group.clear();
  }
  return !conflicts.empty();
}

Siblings SideBySide(const Products& products) {
  Siblings match = {.nodes = products};
  int64_t columns = 0;
  for (const Node* product : products)
    match.first_columns.push_back(std::exchange(columns, columns + ColumnsOf(product)));
  return match;
}

// Moves out of `group` the products whose weights the first block has joined.
std::vector<Siblings> TakeJoinedBefore(const WeightForms& forms, Products& group) {
  std::vector<Siblings> matches;
  std::erase_if(group, [&](const Node* product) {
    const auto found = forms.joined.find(ConstantKey(WeightsOf(product)));
    if (found == forms.joined.end() || !HasOnlyABias(product)) return false;
    const auto [all, column] = found->second;
    auto match = std::ranges::find_if(matches, [&](const Siblings& other) {
      return ConstantKey(*other.joined_weights) == ConstantKey(*all) &&
             !std::ranges::binary_search(other.first_columns, column);
    });
    if (match == matches.end()) match = matches.insert(match, {.joined_weights = all});
    const auto place = std::ranges::lower_bound(match->first_columns, column);
    match->nodes.insert(match->nodes.begin() + (place - match->first_columns.begin()), product);
    match->first_columns.insert(place, column);
    return true;
  });
  std::erase_if(matches, [](const Siblings& match) {
    return std::ranges::none_of(match.nodes, HasLargeWeights);
  });
  return matches;
}

Value* JoinedBias(CoreBuilder& builder, const Siblings& match, int64_t columns) {
  std::vector<Value*> parts;
  int64_t end = 0;
  const auto zeros_until = [&](int64_t column) {
    if (column > end)
      parts.push_back(builder.BroadcastTo(builder.Scalar(DataType::kFloat, 0), {column - end}));
  };
  for (size_t i = 0; i < match.nodes.size(); ++i) {
    Value* bias = match.nodes[i]->input(kBias);
    if (bias == nullptr) continue;
    zeros_until(match.first_columns[i]);
    parts.push_back(bias);
    end = match.first_columns[i] + ColumnsOf(match.nodes[i]);
  }
  if (parts.empty()) return nullptr;
  zeros_until(columns);
  return builder.Concat(parts, 0);
}

// Returns the joined weights.
const Value* Join(CoreBuilder& builder, const Siblings& match) {
  std::vector<Value*> parts;
  for (const Node* product : match.nodes) parts.push_back(product->input(kWeights));
  Value* weights = match.joined_weights != nullptr ? builder.CopyConstant(*match.joined_weights)
                                                   : builder.Concat(parts, 1);
  Dims dims = match.nodes[0]->output()->dims();
  dims.back() = weights->dims()[1];
  Value* bias = JoinedBias(builder, match, *dims.back().constant());
  Value* joined = AddFused(builder, {"FusedMatMul", {match.nodes[0]->input(kX), weights, bias}},
                           dims, match.nodes);
  for (size_t i = 0; i < match.nodes.size(); ++i) {
    const Node* product = match.nodes[i];
    builder.graph().ReplaceUses(
        *product->output(),
        *builder.Slice(joined, dims.size() - 1, match.first_columns[i], ColumnsOf(product)));
  }
  return weights;
}

void FollowFirstBlock(RewriteRun& run) {
  for (Products& group : GroupByRows(run)) {
    for (const Siblings& match : TakeJoinedBefore(run.weight_forms(), group))
      run.Take(*match.nodes[0], Matched(match), Join);
    std::erase_if(group, HasLargeWeights);
    const Products small = Joinable(run, group);
    if (small.size() > 1) run.Take(*small[0], Matched(SideBySide(small)), Join);
  }
}

}  // namespace

void JoinSiblings(RewriteRun& run) {
  if (run.follows()) return FollowFirstBlock(run);
  std::vector<Products> groups = GroupByRows(run);
  for (Products& group : groups) group = Joinable(run, group);
  // A group that loses a member may no longer agree with others. Equal groups then fall together.
  if (DropSharedWeights(run, groups, /*whole_groups=*/false))
    DropSharedWeights(run, groups, /*whole_groups=*/true);

  const auto join_and_note = [&](CoreBuilder& builder, const Siblings& match) {
    const Value* all = Join(builder, match);
    if (std::ranges::none_of(match.nodes, HasLargeWeights)) return;
    for (size_t i = 0; i < match.nodes.size(); ++i) {
      run.weight_forms().joined[ConstantKey(WeightsOf(match.nodes[i]))] = {all,
                                                                           match.first_columns[i]};
    }
  };
  for (const Products& group : groups) {
    if (group.size() > 1) run.Take(*group[0], Matched(SideBySide(group)), join_and_note);
  }
}

}  // namespace ge
