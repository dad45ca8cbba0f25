// The Forest step, which has two ways to find each row's leaves. Both give the same bits.
#include "runtime_rt2/format/forest.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <span>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/small_trees.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using Step = contract::Forest;
using Trees = std::span<const fb::Tree>;

// A deep tree is fetched once for each block of rows, so blocks are large. Their walks fit L1.
constexpr int64_t kMostWalks = 1024;
constexpr int64_t kMostKeys = int64_t{64} * 1024;

Trees TreesOf(const fb::Forest& forest) {
  return {reinterpret_cast<const fb::Tree*>(forest.trees()->Data()), forest.trees()->size()};
}

uint32_t EndOf(const fb::Forest& forest, const fb::Tree& tree) {
  return &tree == &TreesOf(forest).back() ? forest.nodes() : (&tree + 1)->root();
}

// Some rows of x.
template <class Float>
struct Block {
  const fb::Forest& forest;
  const ForestNode<ForestKey<Float>>* nodes;
  const Float* x;
  int64_t stride;
  int64_t rows;
  ForestKey<Float>* keys;  // Scratch.
};

// A walk down a tree waits for each load in turn, so hundreds of walks advance together, a level at
// a time: those of many rows in one tree, or of a few rows in many trees.
template <class Float, bool kOneRow>
class Walker {
 public:
  explicit Walker(const Block<Float>& block) : block_(block), features_(block.forest.features()) {
    for (int64_t row = 0; row < rows(); ++row) {
      const Float* x = block.x + (row * block.stride);
      std::transform(x, x + features_, block.keys + (row * features_), KeyOf<Float>);
    }
  }

  int64_t rows() const { return kOneRow ? 1 : block_.rows; }
  size_t trees_at_once() const { return kMostWalks / rows(); }

  // Where the votes begin, for each tree and row.
  void FindVotes(Trees trees, uint32_t* found) const {
    // A look for the walks that have ended costs about as much as a level.
    constexpr uint32_t kFirstLevels = 5, kLaterLevels = 3;
    const auto* nodes = block_.nodes;
    const auto follow = [nodes, keys = block_.keys](const Walk& walk) {
      return static_cast<uint32_t>(nodes[walk.node].Follow(keys + (kOneRow ? 0 : walk.keys)));
    };
    Walk walks[kMostWalks];
    size_t count = 0;
    uint32_t depth = 1;
    for (const fb::Tree& tree : trees) {
      depth = std::max(depth, tree.depth());
      for (int64_t row = 0; row < rows(); ++row, ++count) {
        Walk walk = {tree.root(), static_cast<uint16_t>(row * features_),
                     static_cast<uint16_t>(count)};
        walk.node = follow(walk);
        walks[count] = walk;
      }
    }
    --depth;
    for (uint32_t levels = kFirstLevels; count > 0; levels = kLaterLevels) {
      const std::span going(walks, count);
      if (depth <= levels + 1) levels = depth;
      depth -= levels;
      for (uint32_t level = 0; level < levels; ++level) {
        for (Walk& walk : going) walk.node = follow(walk);
      }
      count = 0;
      if (depth == 0) {
        for (const Walk& walk : going) found[walk.number] = nodes[walk.node].start;
        break;
      }
      for (const Walk walk : going) {
        found[walk.number] = nodes[walk.node].start;
        walks[count] = walk;
        count += nodes[walk.node].is_leaf() ? 0 : 1;
      }
    }
  }

 private:
  struct Walk {
    uint32_t node;
    uint16_t keys;  // Where its row's begin.
    uint16_t number;
  };

  const Block<Float>& block_;
  int64_t features_;
};

// See small_trees.h.
class Sweeper {
 public:
  static constexpr uint32_t kMostNodes = 1024;

  static int64_t KeysOfAFeature(int64_t rows) {
    // An odd multiple keeps the features from meeting in the same sets of the cache.
    constexpr int64_t kUnit = SmallTreeKernels::kRowMultiple;
    return (DivideUp(rows, kUnit) * kUnit) | kUnit;
  }

  explicit Sweeper(const Block<float>& block) : block_(block), pitch_(KeysOfAFeature(block.rows)) {
    for (int64_t feature = 0; feature < block.forest.features(); ++feature) {
      uint32_t* keys = block.keys + (feature * pitch_);
      for (int64_t row = 0; row < block.rows; ++row)
        keys[row] = KeyOf(block.x[(row * block.stride) + feature]);
      std::fill(keys + block.rows, keys + pitch_, 0);
    }
  }

  int64_t rows() const { return block_.rows; }
  static size_t trees_at_once() { return 1; }

  void FindVotes(Trees trees, uint32_t* found) const {
    const auto place_of = [this](uint32_t index) {
      return block_.nodes[index].is_leaf() ? block_.nodes[index].start : ~index;
    };
    SweptBranch branches[kMostNodes];
    size_t count = 0;
    for (uint32_t i = trees[0].root(), end = EndOf(block_.forest, trees[0]); i < end; ++i) {
      const ForestNode<uint32_t>& node = block_.nodes[i];
      if (node.is_leaf()) continue;
      branches[count++] = {block_.keys + (node.feature * pitch_),
                           node.start,
                           node.length,
                           ~i,
                           place_of(node.next),
                           place_of(node.next + 1)};
    }
    kernels_.sweep(place_of(trees[0].root()), {branches, count}, block_.rows, found);
  }

 private:
  const SmallTreeKernels& kernels_ = RT2_DISPATCH(kSmallTreeKernels);
  const Block<float>& block_;
  int64_t pitch_;
};

// The votes of one row, which threads have found already, each in its share of the trees.
struct FoundVotes {
  const fb::Tree* first_tree;
  const uint32_t* starts;

  static int64_t rows() { return 1; }
  static size_t trees_at_once() { return kMostWalks; }
  void FindVotes(Trees trees, uint32_t* found) const {
    std::copy_n(starts + (trees.data() - first_tree), trees.size(), found);
  }
};

template <class Float, class Finder, class Combine>
void Tally(const fb::Forest& forest, const Finder& finder, const Float* __restrict votes,
           Float* __restrict y, const Combine& combine) {
  const int64_t rows = finder.rows(), targets = forest.targets();
  for (Trees left = TreesOf(forest); !left.empty();) {
    const Trees trees = left.first(std::min(left.size(), finder.trees_at_once()));
    left = left.subspan(trees.size());
    uint32_t found[kMostWalks];
    finder.FindVotes(trees, found);
    const uint32_t* starts = found;
    if (rows * targets == 1) {  // The sum can stay in a register.
      Float sum = *y;
      for (size_t i = 0; i < trees.size(); ++i) {
        if (trees[i].targets() != 0) sum = combine(sum, votes[starts[i]]);
      }
      *y = sum;
      continue;
    }
    for (const fb::Tree& tree : trees) {
      Float* sums = y + tree.first_target();
      if (const uint32_t count = tree.targets(); count == 1) {
#pragma GCC unroll 4
        for (int64_t row = 0; row < rows; ++row)
          sums[row * targets] = combine(sums[row * targets], votes[starts[row]]);
      } else {
        for (int64_t row = 0; row < rows; ++row, sums += targets)
          std::transform(sums, sums + count, votes + starts[row], sums, combine);
      }
      starts += rows;
    }
  }
}

class ForestKernel final : public Kernel {
 public:
  explicit ForestKernel(const fb::Forest& op) : op_(op) {
    for (const fb::Tree& tree : TreesOf(op)) {
      levels_ += tree.depth() + 2;  // Starting and ending a walk cost as much as two.
      most_nodes_ = std::max(most_nodes_, EndOf(op, tree) - tree.root());
    }
  }

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    dtype_ = x.dtype;
    x_ = RowLayoutOf(x);
    if (x_.rows == 0) return blocks_ = 0;
    const int64_t features = std::max<int64_t>(op_.features(), 1);
    const int64_t most_rows = std::clamp<int64_t>(kMostKeys / features, 1, kMostWalks);
    constexpr int64_t kLevelsWorthAThread = 16384;
    const int64_t threads =
        std::clamp<int64_t>(x_.rows / DivideUp(kLevelsWorthAThread, levels_), 1, shapes.threads);
    blocks_ = std::min(x_.rows, RoundUp(DivideUp(x_.rows, most_rows), threads));
    const int64_t rows = DivideUp(x_.rows, blocks_);
    sweeps_ = SweepingPays(rows);
    const size_t keys =
        (sweeps_ ? Sweeper::KeysOfAFeature(rows) : rows) * features * SizeOf(dtype_);
    // In a forest that overflows a core's cache, even one row is worth sharing.
    constexpr uint32_t kNodesWorthAThread = 64 * 1024;
    tree_shares_ =
        x_.rows == 1 ? std::min<int64_t>(op_.nodes() / kNodesWorthAThread, shapes.threads) : 1;
    return keys + (tree_shares_ > 1 ? TreesOf(op_).size() * sizeof(uint32_t) : 0);
  }

  void Run(const StepData& data) override {
    if (dtype_ == DataType::kFloat) return RunAs<float>(data);
    RunAs<double>(data);
  }

  std::string_view name() const override { return sweeps_ ? "ForestSweep" : "Forest"; }

 private:
  // In the time of one level of a walk, a branch tests about one and a half vectors. Listing it
  // takes about eight such times. Half of the nodes are branches.
  bool SweepingPays(int64_t rows) const {
    if (dtype_ != DataType::kFloat || most_nodes_ > Sweeper::kMostNodes) return false;
    const int64_t vectors =
        RoundUp(rows, SmallTreeKernels::kRowMultiple) / RT2_DISPATCH(kSmallTreeKernels).lanes;
    return op_.nodes() * (vectors + 12) < 3 * rows * levels_;
  }

  template <class Float>
  void RunAs(const StepData& data) const {
    if (blocks_ == 1 && tree_shares_ > 1) return ShareTrees<Float>(data);
    data.pool.ParallelFor(blocks_, [&](int64_t index, int worker) {
      if (index > 0) ThrowIfInterrupted();
      const int64_t begin = x_.rows * index / blocks_, end = x_.rows * (index + 1) / blocks_;
      const Block<Float> block = BlockOf<Float>(data, begin, end, worker);
      if (block.rows == 1) return Write<Float>(data, begin, Walker<Float, true>(block));
      if constexpr (std::is_same_v<Float, float>) {
        if (sweeps_) return Write<Float>(data, begin, Sweeper(block));
      }
      Write<Float>(data, begin, Walker<Float, false>(block));
    });
  }

  // One thread adds the votes afterwards, so that their order is always the same.
  template <class Float>
  void ShareTrees(const StepData& data) const {
    const Trees trees = TreesOf(op_);
    auto* starts = reinterpret_cast<uint32_t*>(BlockOf<Float>(data, 0, 1, 0).keys + op_.features());
    data.pool.ParallelFor(tree_shares_, [&](int64_t share, int worker) {
      const Block<Float> block = BlockOf<Float>(data, 0, 1, worker);
      const Walker<Float, true> walker(block);
      const size_t end = trees.size() * (share + 1) / tree_shares_;
      for (size_t at = trees.size() * share / tree_shares_; at < end; at += kMostWalks)
        walker.FindVotes(trees.subspan(at, std::min<size_t>(end - at, kMostWalks)), starts + at);
    });
    Write<Float>(data, 0, FoundVotes{trees.data(), starts});
  }

  template <class Float>
  Block<Float> BlockOf(const StepData& data, int64_t begin, int64_t end, int worker) const {
    using Key = ForestKey<Float>;
    return {op_,
            data.input<ForestNode<Key>>(Step::kNodes),
            data.input<Float>(Step::kX) + (begin * x_.stride),
            x_.stride,
            end - begin,
            reinterpret_cast<Key*>(data.ScratchOf(worker))};
  }

  template <class Float, class Finder>
  void Write(const StepData& data, int64_t first_row, const Finder& finder) const {
    Float* y = data.output<Float>(Step::kY) + (first_row * op_.targets());
    const auto* votes = data.input<Float>(Step::kVotes);
    const bool sums = op_.op() == fb::ReduceOp::Sum, least = op_.op() == fb::ReduceOp::Min;
    std::fill_n(y, finder.rows() * op_.targets(),
                sums ? 0 : std::numeric_limits<Float>::quiet_NaN());
    if (sums) return Tally(op_, finder, votes, y, std::plus<Float>());
    Tally(op_, finder, votes, y,
          [least](Float a, Float b) { return least ? std::fmin(a, b) : std::fmax(a, b); });
  }

  const fb::Forest& op_;
  int64_t levels_ = 1;  // Of the walks of one row, at most.
  uint32_t most_nodes_ = 0;
  DataType dtype_ = DataType::kUndefined;
  RowLayout x_;
  int64_t blocks_ = 0;
  int64_t tree_shares_ = 1;
  bool sweeps_ = false;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Forest& op) {
  return std::make_unique<ForestKernel>(op);
}

}  // namespace rt2
