#include "compiler/ops/core/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <string>
#include <unordered_map>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/format/forest.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Link = DecisionTrees::Link;
using enum DecisionTrees::Test;
using enum DecisionTrees::Combine;

constexpr size_t kMostEntries = size_t{1} << 28U;

template <class T>
Tensor TensorOf(DataType dtype, Ints shape, std::vector<T> items) {
  const auto owner = std::make_shared<const std::vector<T>>(std::move(items));
  return {dtype, std::move(shape), std::as_bytes(std::span(*owner)), owner};
}

template <class Float>
class Packer {
 public:
  explicit Packer(DecisionTrees& trees)
      : trees_(trees), arcs_(trees.branches.size()), first_votes_(trees.leaf_count + 1) {
    for (size_t i = 0; i < trees.branches.size(); ++i) {
      const Arc arc = ArcOf(trees.branches[i]);
      arcs_[i] = arc;
      packed_.features = std::max<int64_t>(packed_.features, int64_t{arc.feature} + 1);
    }
    visits_.resize(arcs_.size());
    if (!std::ranges::is_sorted(trees.votes, {}, &DecisionTrees::Vote::leaf))
      std::ranges::stable_sort(trees.votes, {}, &DecisionTrees::Vote::leaf);
    for (const DecisionTrees::Vote& vote : trees.votes) ++first_votes_[vote.leaf + 1];
    std::partial_sum(first_votes_.begin(), first_votes_.end(), first_votes_.begin());
  }

  PackedForest Pack(DataType dtype) && {
    for (const Link root : trees_.roots) AddTree(root);
    const Ints shapes[] = {{std::ssize(nodes_), 4}, {std::ssize(votes_)}};
    packed_.nodes = TensorOf(dtype == DataType::kFloat ? DataType::kUint32 : DataType::kUint64,
                             shapes[0], std::move(nodes_));
    packed_.votes = TensorOf(dtype, shapes[1], std::move(votes_));
    return std::move(packed_);
  }

 private:
  using Key = rt2::ForestKey<Float>;

  // A branch that tests as a node does.
  struct Arc {
    uint32_t feature;
    Key start;
    Key length;
    Link inside;
    Link outside;
  };
  // An arc's part in the tree that is being laid out.
  struct Visit {
    uint32_t waits_for = 0;  // The links to it whose arcs have no place yet.
    uint32_t depth = 0;
    uint32_t children = 0;  // Where its two nodes are.
  };

  static Key KeyOf(double value) { return rt2::KeyOf(static_cast<Float>(value)); }

  Arc ArcOf(const DecisionTrees::Branch& branch) {
    const auto& [test, takes_missing, feature, values, passed, failed] = branch;
    const Key missing = takes_missing ? 1 : 0;
    if (test == kEqual || test == kMember || test == kNotEqual || std::isnan(values[0])) {
      std::vector<Key> keys;
      for (const double value : values) {
        if (!std::isnan(value)) keys.push_back(KeyOf(value));
      }
      // NaN differs from everything, so it passes that test in any case.
      if (test == kNotEqual) return Search(feature, keys, failed, passed);
      if (takes_missing) keys.push_back(0);
      std::ranges::sort(keys);
      keys.erase(std::ranges::unique(keys).begin(), keys.end());
      return Search(feature, keys, passed, failed);
    }
    const Key border = KeyOf(values[0]) + (test == kLessOrEqual || test == kGreater ? 1 : 0);
    if (test == kLess || test == kLessOrEqual)
      return {feature, 1 - missing, border - 1 + missing, passed, failed};
    return {feature, border, missing - border, passed, failed};
  }

  // A binary search of the sorted keys.
  Arc Search(uint32_t feature, std::span<const Key> keys, Link found, Link absent) {
    if (keys.empty()) return {feature, 0, 1, absent, absent};
    if (keys.size() == 1) return {feature, keys[0], 1, found, absent};
    const auto among = [&](std::span<const Key> part) {
      arcs_.push_back(Search(feature, part, found, absent));
      return Link{static_cast<uint32_t>(arcs_.size() - 1), false};
    };
    const size_t half = keys.size() / 2;
    return {feature, 0, keys[half], among(keys.first(half)), among(keys.subspan(half))};
  }

  std::span<const DecisionTrees::Vote> VotesOf(uint32_t leaf) const {
    return std::span(trees_.votes)
        .subspan(first_votes_[leaf], first_votes_[leaf + 1] - first_votes_[leaf]);
  }

  // Counts the links to each arc that the root reaches, and finds the tree's targets. Returns the
  // number of those arcs.
  size_t Survey(Link root) {
    size_t count = 0;
    first_target_ = std::numeric_limits<uint32_t>::max();
    end_target_ = 0;
    for (std::vector<Link> open = {root}; !open.empty();) {
      const Link link = open.back();
      open.pop_back();
      if (link.is_leaf) {
        for (const DecisionTrees::Vote& vote : VotesOf(link.index)) {
          first_target_ = std::min(first_target_, vote.target);
          end_target_ = std::max(end_target_, vote.target + 1);
        }
      } else if (visits_[link.index].waits_for++ == 0) {
        ++count;
        visits_[link.index].depth = 0;
        open.insert(open.end(), {arcs_[link.index].inside, arcs_[link.index].outside});
      }
    }
    first_target_ = std::min(first_target_, end_target_);
    return count;
  }

  // An arc is placed once all that lead to it are, and depth first, so that a path stays close.
  void AddTree(Link root) {
    const size_t count = Survey(root), first = nodes_.size();
    std::vector<Link> links = {root};
    std::vector<uint32_t> ready;
    uint32_t depth = 0;
    const auto reach = [&](Link link, uint32_t level) {
      depth = std::max(depth, level);
      if (link.is_leaf) return;
      Visit& visit = visits_[link.index];
      visit.depth = std::max(visit.depth, level);
      if (--visit.waits_for == 0) ready.push_back(link.index);
    };
    for (reach(root, 0); !ready.empty();) {
      const uint32_t index = ready.back();
      ready.pop_back();
      visits_[index].children = static_cast<uint32_t>(first + links.size());
      for (const Link child : {arcs_[index].outside, arcs_[index].inside}) {
        links.push_back(child);
        reach(child, visits_[index].depth + 1);
      }
    }
    if (links.size() != 1 + (2 * count))
      throw Error(Code::kCorruptModel, "a branch of its trees leads back to itself");
    RequireRoom(first + links.size(), "nodes");
    for (const Link link : links) {
      if (link.is_leaf) {
        nodes_.push_back({0, AddVotes(link.index), 0, static_cast<Key>(nodes_.size())});
      } else {
        const Arc& arc = arcs_[link.index];
        nodes_.push_back({arc.feature, arc.start, arc.length, visits_[link.index].children});
      }
    }
    packed_.trees.insert(packed_.trees.end(), {static_cast<int64_t>(first), depth, first_target_,
                                               end_target_ - first_target_});
  }

  // The leaves of a classifier are mostly alike, so those with several votes share equal ones.
  Key AddVotes(uint32_t leaf) {
    const size_t start = votes_.size(), count = end_target_ - first_target_;
    const DecisionTrees::Combine combine = trees_.combine;
    RequireRoom(start + count, "votes");
    votes_.resize(start + count, combine == kSum ? 0 : std::numeric_limits<Float>::quiet_NaN());
    for (const DecisionTrees::Vote& vote : VotesOf(leaf)) {
      Float& own = votes_[start + vote.target - first_target_];
      const auto weight = static_cast<Float>(vote.weight);
      if (combine == kSum) {
        own += weight;
      } else {
        own = combine == kMin ? std::fmin(own, weight) : std::fmax(own, weight);
      }
    }
    if (count < 2) return static_cast<Key>(start);
    const auto [known, added] =
        starts_.try_emplace({reinterpret_cast<const char*>(&votes_[start]), count * sizeof(Float)},
                            static_cast<Key>(start));
    if (!added) votes_.resize(start);
    return known->second;
  }

  static void RequireRoom(size_t count, std::string_view what) {
    if (count <= kMostEntries) return;
    throw Error(Code::kLimitExceeded, "its trees have over {} {}; train fewer or smaller ones",
                kMostEntries, what);
  }

  DecisionTrees& trees_;
  std::vector<Arc> arcs_;  // One for each branch, and then those of searches.
  std::vector<Visit> visits_;
  std::vector<size_t> first_votes_;  // Of each leaf.
  uint32_t first_target_ = 0;
  uint32_t end_target_ = 0;
  std::vector<rt2::ForestNode<Key>> nodes_;
  std::vector<Float> votes_;
  std::unordered_map<std::string, Key> starts_;
  PackedForest packed_{.features = 1};  // A leaf reads the first.
};

void InferForest(Inference& op) {
  op.RequireRank(0, 2);
  op.RequireRank(1, 2);
  op.RequireRank(2, 1);
  if (op.input(1)->constant() == nullptr || op.input(2)->constant() == nullptr)
    op.Fail(Code::kUnsupported, "its nodes and votes must be constants");
  if (op.attr<Ints>("trees").size() % 4 != 0)
    op.Fail(Code::kInvalidGraph, "`trees` must hold four numbers for each tree");
  const int64_t features = op.attr<int64_t>("features");
  op.Require(LessEqual(features, op.dims(0)[1]), "its trees read {} features, but a row has {}",
             {features, op.dims(0)[1]});
  op.SetOutput(0, op.SameType(0, 2), Dims{op.dims(0)[0], op.attr<int64_t>("n_targets")});
}

std::vector<OpDef> ForestOps() {
  return {{.name = "Forest",
           .doc = "The SUM, MIN or MAX of the votes that packed trees cast for each row.",
           .inputs = {"x", "nodes", "votes"},
           .attrs = {{"combine", AttrType::kString},
                     {"features", AttrType::kInt},
                     {"n_targets", AttrType::kInt},
                     {"trees", AttrType::kInts}},
           .internal = true,
           .infer = InferForest}};
}

const BuiltinOps kOps(ForestOps);

}  // namespace

PackedForest Pack(DecisionTrees trees, DataType dtype) {
  return dtype == DataType::kFloat ? Packer<float>(trees).Pack(dtype)
                                   : Packer<double>(trees).Pack(dtype);
}

}  // namespace ge
