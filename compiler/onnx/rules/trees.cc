// The tree ensembles of ai.onnx.ml, whose two ways of listing trees end here.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "compiler/onnx/import/rule.h"
#include "compiler/ops/core/forest.h"

namespace ge::onnx {
namespace {

using rt2::Code;
using Link = DecisionTrees::Link;
using Floats = std::vector<double>;
using Strings = std::vector<std::string>;

// In the order of their numbers.
constexpr std::array<std::string_view, 6> kTests = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                    "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
constexpr std::array kAggregates = {"AVERAGE", "SUM", "MIN", "MAX"};
constexpr std::array kTransforms = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
constexpr size_t kMostColumns = std::numeric_limits<int32_t>::max();

uint32_t Below(const NodeImport& n, size_t limit, int64_t number, std::string_view key) {
  if (number < 0 || std::cmp_greater_equal(number, limit))
    n.Fail(Code::kCorruptModel, "its '{}' has {}, which is not from 0 below {}", key, number,
           limit);
  return static_cast<uint32_t>(number);
}

template <class List>
List Counted(const NodeImport& n, size_t count, List list, std::string_view key) {
  if (list.size() != count)
    n.Fail(Code::kCorruptModel, "its '{}' has {} entries, and needs {}", key, list.size(), count);
  return list;
}

Ints TakeInts(NodeImport& n, size_t count, std::string_view key) {
  return Counted(n, count, n.Take<Ints>(key, {}), key);
}

Floats TakeFloats(NodeImport& n, const std::string& key) {
  const Floats listed = n.Take<Floats>(key, {});
  return n.Has(key + "_as_tensor") ? n.Take<Tensor>(key + "_as_tensor").ToFloats() : listed;
}

Ints TakeMissingFlags(NodeImport& n, size_t count) {
  constexpr std::string_view kKey = "nodes_missing_value_tracks_true";
  Ints flags = n.Take<Ints>(kKey, {});
  return flags.empty() ? Ints(count) : Counted(n, count, std::move(flags), kKey);
}

// The trees, and the numbers that their branches view.
struct Ensemble {
  DecisionTrees trees;
  Floats thresholds;
  Floats members;
};

// Before opset 5, a node is named by the ids of its tree and of itself.
class NodeIds {
 public:
  explicit NodeIds(NodeImport& n)
      : n_(n),
        trees_(n.Take<Ints>("nodes_treeids")),
        nodes_(TakeInts(n, trees_.size(), "nodes_nodeids")),
        sorted_(trees_.size()) {
    std::iota(sorted_.begin(), sorted_.end(), 0);
    if (!std::ranges::is_sorted(sorted_, {}, Id{this})) std::ranges::sort(sorted_, {}, Id{this});
    const auto twice = std::ranges::adjacent_find(sorted_, {}, Id{this});
    if (twice != sorted_.end())
      n.Fail(Code::kCorruptModel, "its tree {} has two nodes {}", trees_[*twice], nodes_[*twice]);
  }

  size_t size() const { return trees_.size(); }
  int64_t tree(size_t place) const { return trees_[place]; }

  // Ids mostly count up, so a place `near` it tells where the node is.
  size_t Find(int64_t tree, int64_t node, size_t near) const {
    if (near < size()) {
      const size_t guess = near + static_cast<size_t>(node) - static_cast<size_t>(nodes_[near]);
      if (guess < size() && Id{this}(guess) == std::pair(tree, node)) return guess;
    }
    const auto found = std::ranges::lower_bound(sorted_, std::pair(tree, node), {}, Id{this});
    if (found == sorted_.end() || Id{this}(*found) != std::pair(tree, node))
      n_.Fail(Code::kCorruptModel, "its tree {} has no node {}", tree, node);
    return *found;
  }

 private:
  struct Id {
    const NodeIds* ids;
    std::pair<int64_t, int64_t> operator()(size_t place) const {
      return {ids->trees_[place], ids->nodes_[place]};
    }
  };

  const NodeImport& n_;
  Ints trees_;
  Ints nodes_;
  std::vector<size_t> sorted_;
};

// `prefix` begins the names of the votes' attributes.
Ensemble ReadByIds(NodeImport& n, const std::string& prefix, size_t targets) {
  const NodeIds ids(n);
  const size_t count = ids.size();
  const Strings modes = Counted(n, count, n.Take<Strings>("nodes_modes"), "nodes_modes");
  const Ints features = TakeInts(n, count, "nodes_featureids"),
             passed = TakeInts(n, count, "nodes_truenodeids"),
             failed = TakeInts(n, count, "nodes_falsenodeids"),
             missing = TakeMissingFlags(n, count);
  n.Ignore("nodes_hitrates");
  n.Ignore("nodes_hitrates_as_tensor");
  Ensemble ensemble = {.thresholds =
                           Counted(n, count, TakeFloats(n, "nodes_values"), "nodes_values")};
  DecisionTrees& trees = ensemble.trees;

  std::vector<Link> links;
  std::set<int64_t> begun;
  for (size_t i = 0; i < count; ++i) {
    const bool is_leaf = modes[i] == "LEAF";
    links.push_back(
        {static_cast<uint32_t>(is_leaf ? trees.leaf_count++ : i - trees.leaf_count), is_leaf});
    if ((i == 0 || ids.tree(i) != ids.tree(i - 1)) && begun.insert(ids.tree(i)).second)
      trees.roots.push_back(links[i]);
  }
  for (size_t i = 0; i < count; ++i) {
    if (links[i].is_leaf) continue;
    const auto* test = std::ranges::find(kTests, modes[i]);
    if (test == kTests.end()) n.Fail(Code::kCorruptModel, "'{}' is no mode of a node", modes[i]);
    trees.branches.push_back(
        {static_cast<DecisionTrees::Test>(test - kTests.begin()), missing[i] != 0,
         Below(n, kMostColumns, features[i], "nodes_featureids"),
         std::span(ensemble.thresholds).subspan(i, 1), links[ids.Find(ids.tree(i), passed[i], i)],
         links[ids.Find(ids.tree(i), failed[i], i)]});
  }

  const Floats weights = TakeFloats(n, prefix + "weights");
  const std::string target_key = prefix + "ids";
  const Ints vote_trees = TakeInts(n, weights.size(), prefix + "treeids"),
             vote_nodes = TakeInts(n, weights.size(), prefix + "nodeids"),
             vote_targets = TakeInts(n, weights.size(), target_key);
  for (size_t i = 0, place = 0; i < weights.size(); ++i) {
    place = ids.Find(vote_trees[i], vote_nodes[i], place);
    if (!links[place].is_leaf) continue;  // Old converters gave branches votes too.
    trees.votes.push_back(
        {links[place].index, Below(n, targets, vote_targets[i], target_key), weights[i]});
  }
  return ensemble;
}

// Since opset 5, branches and leaves have a list each.
Ensemble ReadByPlaces(NodeImport& n, size_t targets) {
  Ensemble ensemble = {.thresholds = n.Take<Tensor>("nodes_splits").ToFloats()};
  if (n.Has("membership_values")) ensemble.members = n.Take<Tensor>("membership_values").ToFloats();
  n.Ignore("nodes_hitrates");
  DecisionTrees& trees = ensemble.trees;

  const Floats weights = n.Take<Tensor>("leaf_weights").ToFloats();
  const Ints vote_targets = TakeInts(n, weights.size(), "leaf_targetids");
  trees.leaf_count = weights.size();
  for (uint32_t i = 0; i < weights.size(); ++i)
    trees.votes.push_back({i, Below(n, targets, vote_targets[i], "leaf_targetids"), weights[i]});

  const size_t count = ensemble.thresholds.size();
  const auto take_links = [&](std::string_view places_key, std::string_view flags_key) {
    const Ints places = TakeInts(n, count, places_key), flags = TakeInts(n, count, flags_key);
    std::vector<Link> links;
    for (size_t i = 0; i < count; ++i) {
      const bool is_leaf = flags[i] != 0;
      links.push_back({Below(n, is_leaf ? weights.size() : count, places[i], places_key), is_leaf});
    }
    return links;
  };
  const std::vector<Link> passed = take_links("nodes_truenodeids", "nodes_trueleafs"),
                          failed = take_links("nodes_falsenodeids", "nodes_falseleafs");
  const Ints modes = Counted(n, count, n.Take<Tensor>("nodes_modes").ToInts(), "nodes_modes"),
             features = TakeInts(n, count, "nodes_featureids"),
             missing = TakeMissingFlags(n, count);
  std::span<const double> sets = ensemble.members;  // Each ends with NaN.
  for (size_t i = 0; i < count; ++i) {
    const auto test =
        static_cast<DecisionTrees::Test>(Below(n, kTests.size() + 1, modes[i], "nodes_modes"));
    std::span<const double> values = std::span(ensemble.thresholds).subspan(i, 1);
    if (test == DecisionTrees::Test::kMember) {
      if (sets.empty()) n.Fail(Code::kCorruptModel, "its 'membership_values' has too few sets");
      values = {sets.begin(), std::ranges::find_if(sets, [](double x) { return std::isnan(x); })};
      sets = sets.subspan(std::min(values.size() + 1, sets.size()));
    }
    trees.branches.push_back({test, missing[i] != 0,
                              Below(n, kMostColumns, features[i], "nodes_featureids"), values,
                              passed[i], failed[i]});
  }
  for (const int64_t root : n.Take<Ints>("tree_roots"))
    trees.roots.push_back({Below(n, count, root, "tree_roots"), false});
  return ensemble;
}

// float64 is right for any input, and float32 is faster.
DataType WorkingType(const NodeImport& n, const Ensemble& ensemble) {
  const DataType given = n.TypeOf(n.input(0)).dtype;
  const auto is_wide = [](double x) { return !std::isnan(x) && static_cast<float>(x) != x; };
  const bool wide = given == DataType::kDouble || given == DataType::kUndefined ||
                    std::ranges::any_of(ensemble.thresholds, is_wide) ||
                    std::ranges::any_of(ensemble.members, is_wide);
  return wide ? DataType::kDouble : DataType::kFloat;
}

void EmitTrees(NodeImport& n, Ensemble ensemble, Attrs attrs) {
  if (ensemble.trees.roots.empty()) n.Fail(Code::kCorruptModel, "it has no trees");
  const DataType dtype = WorkingType(n, ensemble);
  PackedForest forest;
  try {
    forest = Pack(std::move(ensemble.trees), dtype);
  } catch (const rt2::Error& error) {
    n.Fail(error.code(), "{}", error.what());
  }
  attrs["features"] = forest.features;
  attrs["trees"] = std::move(forest.trees);
  n.Emit(n.target(), {n.input(0), n.Const(forest.nodes), n.Const(forest.votes)}, std::move(attrs));
}

void EmitRegressor(NodeImport& n, Ensemble ensemble, std::string aggregate, Attrs attrs) {
  if (aggregate == "MIN") ensemble.trees.combine = DecisionTrees::Combine::kMin;
  if (aggregate == "MAX") ensemble.trees.combine = DecisionTrees::Combine::kMax;
  attrs["aggregate_function"] = std::move(aggregate);
  EmitTrees(n, std::move(ensemble), std::move(attrs));
}

int64_t TakeTargets(NodeImport& n) {
  return Below(n, kMostColumns, n.Take<int64_t>("n_targets"), "n_targets");
}

void TreeEnsemble(NodeImport& n) {
  const auto named = [&](const auto& names, std::string_view key, int64_t usual) {
    return std::string(names[Below(n, names.size(), n.TakeInt(key, usual), key)]);
  };
  const int64_t targets = TakeTargets(n);
  Ensemble ensemble = ReadByPlaces(n, targets);
  Attrs attrs = {{"n_targets", targets},
                 {"post_transform", named(kTransforms, "post_transform", 0)}};
  EmitRegressor(n, std::move(ensemble), named(kAggregates, "aggregate_function", 1),
                std::move(attrs));
}

void TreeEnsembleRegressor(NodeImport& n) {
  const int64_t targets = TakeTargets(n);
  Ensemble ensemble = ReadByIds(n, "target_", targets);
  Attrs attrs = {{"base_values", TakeFloats(n, "base_values")},
                 {"dtype", DataType::kFloat},
                 {"n_targets", targets}};
  EmitRegressor(n, std::move(ensemble), n.Take<std::string>("aggregate_function", "SUM"),
                std::move(attrs));
}

// The class that all the votes are for.
std::optional<int64_t> OnlyTarget(const DecisionTrees& trees) {
  const auto differs = [](const auto& a, const auto& b) { return a.target != b.target; };
  if (trees.votes.empty() || std::ranges::adjacent_find(trees.votes, differs) != trees.votes.end())
    return std::nullopt;
  return trees.votes[0].target;
}

// ONNX does not say what it means that the trees vote for only one of two classes, as nearly all
// converters have them do. To ONNX Runtime that score is the second class's, whichever it is listed
// for: a probability if no vote is negative, and else a margin.
void TreeEnsembleClassifier(NodeImport& n) {
  Ints labels = n.Take<Ints>("classlabels_int64s");
  Ensemble ensemble = ReadByIds(n, "class_", labels.size());
  Floats base = TakeFloats(n, "base_values");
  Attrs attrs = {{"n_targets", std::ssize(labels)}};
  if (labels.size() == 2 && base.size() <= 2) {
    const std::optional<int64_t> only = OnlyTarget(ensemble.trees);
    if (only) {
      const auto is_negative = [](const DecisionTrees::Vote& vote) { return vote.weight < 0; };
      attrs["deciding_target"] = *only;
      attrs["threshold"] = std::ranges::any_of(ensemble.trees.votes, is_negative) ? 0.0 : 0.5;
    }
    if (only == 0 && base.size() < 2) {
      attrs["n_targets"] = int64_t{1};
    } else if (only == 1 && base.size() < 2) {
      base.clear();
    } else if (only == 0 || base.size() == 1) {
      base = {base[0], 0};
    }
  }
  attrs["base_values"] = std::move(base);
  attrs["classlabels_ints"] = std::move(labels);
  EmitTrees(n, std::move(ensemble), std::move(attrs));
}

std::vector<Rule> TreeRules() {
  return {{"TreeEnsemble", TreeEnsemble, kMlDomain},
          {"TreeEnsembleClassifier", TreeEnsembleClassifier, kMlDomain},
          {"TreeEnsembleRegressor", TreeEnsembleRegressor, kMlDomain}};
}

const ImportRules kRules(TreeRules);

}  // namespace
}  // namespace ge::onnx
