// The Forest step. A walk down a tree waits for each load in turn, so hundreds of walks advance
// together, a level at a time: those of many rows in one tree, or of a few rows in many trees.
#include "runtime_rt2/format/forest.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using Step = contract::Forest;

// A deep tree is fetched once for each block of rows, so blocks are large. Their walks fit L1.
constexpr int64_t kMostWalks = 1024;
constexpr int64_t kMostKeys = 64 * 1024;
// Levels between two looks for walks that have ended, which cost about as much as one level.
constexpr uint32_t kFirstLevels = 8, kLaterLevels = 3;

template <class Float>
struct Block {
  using Key = ForestKey<Float>;
  struct Walk {
    uint32_t node;
    uint16_t keys;  // Where its row's begin.
    uint16_t number;
  };

  const fb::Forest& forest;
  const ForestNode<Key>* nodes;
  const Float* votes;
  int64_t rows;
  Float* y;
  Key* keys;

  void ReadKeys(const Float* x, int64_t stride) const {
    const int64_t features = forest.features();
    for (int64_t row = 0; row < rows; ++row)
      std::transform(x + (row * stride), x + (row * stride) + features, keys + (row * features),
                     KeyOf<Float>);
  }

  template <class Combine>
  void Vote(Float nothing, const Combine& combine) const {
    const int64_t targets = forest.targets();
    std::fill_n(y, rows * targets, nothing);
    const auto* first = reinterpret_cast<const fb::Tree*>(forest.trees()->Data());
    for (std::span left(first, forest.trees()->size()); !left.empty();) {
      const std::span trees = left.first(std::min<size_t>(left.size(), kMostWalks / rows));
      left = left.subspan(trees.size());
      uint32_t found[kMostWalks];
      FindVotes(trees, found);
      const uint32_t* start = found;
      for (const fb::Tree& tree : trees) {
        Float* sums = y + tree.first_target();
        const uint32_t count = tree.targets();
        if (count == 1) {
          for (int64_t row = 0; row < rows; ++row, sums += targets)
            *sums = combine(*sums, votes[*start++]);
          continue;
        }
        for (int64_t row = 0; row < rows; ++row, sums += targets)
          std::transform(sums, sums + count, votes + *start++, sums, combine);
      }
    }
  }

  // Where the votes begin, for each tree and row.
  void FindVotes(std::span<const fb::Tree> trees, uint32_t* found) const {
    Walk walks[kMostWalks];
    const uint32_t features = forest.features();
    size_t count = 0;
    uint32_t depth = 0;
    for (const fb::Tree& tree : trees) {
      depth = std::max(depth, tree.depth());
      for (int64_t row = 0; row < rows; ++row, ++count)
        walks[count] = {tree.root(), static_cast<uint16_t>(row * features),
                        static_cast<uint16_t>(count)};
    }
    for (uint32_t levels = kFirstLevels; count > 0; levels = kLaterLevels) {
      levels = std::min(levels, depth);
      depth -= levels;
      for (uint32_t level = 0; level < levels; ++level) {
        for (Walk& walk : std::span(walks, count))
          walk.node = static_cast<uint32_t>(nodes[walk.node].Follow(keys + walk.keys));
      }
      size_t going = 0;
      for (const Walk walk : std::span(walks, count)) {
        const ForestNode<Key>& node = nodes[walk.node];
        found[walk.number] = static_cast<uint32_t>(node.start);
        walks[going] = walk;
        going += node.is_leaf() ? 0 : 1;
      }
      count = going;
    }
  }
};

class ForestKernel final : public Kernel {
 public:
  explicit ForestKernel(const fb::Forest& op) : op_(op) {
    for (const fb::Tree* tree : *op.trees()) work_ += tree->depth() + tree->targets();
  }

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    dtype_ = x.dtype;
    x_ = RowLayoutOf(x);
    const int64_t features = std::max<int64_t>(op_.features(), 1);
    const int64_t most_rows = std::clamp<int64_t>(kMostKeys / features, 1, kMostWalks);
    constexpr int64_t kWorthAThread = 8192;
    const int64_t threads =
        std::clamp<int64_t>(x_.rows / DivideUp(kWorthAThread, work_), 1, shapes.threads);
    blocks_ = std::min(x_.rows, RoundUp(DivideUp(x_.rows, most_rows), threads));
    return blocks_ == 0 ? 0 : DivideUp(x_.rows, blocks_) * features * SizeOf(dtype_);
  }

  void Run(const StepData& data) override {
    data.pool.ParallelFor(blocks_, [&](int64_t block, int worker) {
      if (block > 0) ThrowIfInterrupted();
      const int64_t begin = x_.rows * block / blocks_, end = x_.rows * (block + 1) / blocks_;
      if (dtype_ == DataType::kFloat) return RunRows<float>(data, begin, end, worker);
      RunRows<double>(data, begin, end, worker);
    });
  }

  std::string_view name() const override { return "Forest"; }

 private:
  template <class Float>
  void RunRows(const StepData& data, int64_t begin, int64_t end, int worker) const {
    using Key = ForestKey<Float>;
    const Block<Float> block = {op_,
                                data.input<ForestNode<Key>>(Step::kNodes),
                                data.input<Float>(Step::kVotes),
                                end - begin,
                                data.output<Float>(Step::kY) + (begin * op_.targets()),
                                reinterpret_cast<Key*>(data.ScratchOf(worker))};
    block.ReadKeys(data.input<Float>(Step::kX) + (begin * x_.stride), x_.stride);
    constexpr Float kNoVote = std::numeric_limits<Float>::quiet_NaN();
    if (op_.op() == fb::ReduceOp::Min)
      return block.Vote(kNoVote, [](Float a, Float b) { return std::fmin(a, b); });
    if (op_.op() == fb::ReduceOp::Max)
      return block.Vote(kNoVote, [](Float a, Float b) { return std::fmax(a, b); });
    block.Vote(0, std::plus<Float>());
  }

  const fb::Forest& op_;
  int64_t work_ = 1;  // For one row, at most.
  DataType dtype_ = DataType::kUndefined;
  RowLayout x_;
  int64_t blocks_ = 0;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Forest& op) {
  return std::make_unique<ForestKernel>(op);
}

}  // namespace rt2
