// Gather, Scatter and NonZero.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/cpu/general/indices.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"
#include "runtime_rt2/format/limits.h"

namespace rt2 {
namespace {

// Pairs each element of a plain tensor with the element of `data` that the indices choose for it.
class IndexedWalk {
 public:
  // The offsets of up to this many elements are worked out at a time.
  static constexpr int64_t kBatch = 256;

  void Reset(const Operand& plain, const Operand& data, std::span<const Operand> indices,
             LoopNest::Order order) {
    const size_t rank = plain.rank();
    operands_.assign({plain, {data.dtype, data.dims.first(rank), data.strides.first(rank)}});
    operands_.insert(operands_.end(), indices.begin(), indices.end());
    nest_.Reset(operands_, order, kCost);
    element_size_ = static_cast<int64_t>(SizeOf(plain.dtype));
    axes_.clear();
    whole_rows_ = true;
    shared_ = has_own_rows();
    for (size_t i = 0; i < indices.size(); ++i) {
      axes_.emplace_back(data, rank + i, indices[i].dtype);
      whole_rows_ = whole_rows_ && nest_.column_step(kFirstIndex + i) == 0;
      shared_ = shared_ && nest_.row_step(kFirstIndex + i) == 0;
    }
    if (shared_ && !whole_rows_) nest_.MakePatchesTall(kCost);
  }

  const LoopNest& nest() const { return nest_; }
  // Whether no two rows of a plane can choose the same element.
  bool has_own_rows() const { return nest_.row_step(1) != 0; }

  // Calls on_block(plain, data, rows, columns) where the chosen elements lie evenly, and otherwise
  // on_batch(plain, data, offsets, count) for part of a row: element i is offsets[i] past `data`.
  // Positions that choose the same element come in row-major order.
  template <class OnBlock, class OnBatch>
  void Visit(const LoopNest::Patch& patch, const std::byte* plain, const std::byte* data,
             const std::byte* const* indices, OnBlock on_block, OnBatch on_batch) const {
    const Tile plain_tile = nest_.At(0, plain, patch);
    const Tile data_tile = nest_.At(1, data, patch);
    std::array<Tile, kMaxRank> index_tiles;
    for (size_t i = 0; i < axes_.size(); ++i) {
      index_tiles[i] = nest_.At(kFirstIndex + i, indices[i], patch);
    }
    std::array<int64_t, kBatch> offsets;
    if (whole_rows_) {
      for (int64_t first = 0; first < patch.rows; first += kBatch) {
        const int64_t count = std::min(kBatch, patch.rows - first);
        FindOffsets(index_tiles, first, 0, &Tile::row_step, count, offsets.data());
        for (int64_t i = 0; i < count; ++i) {
          Tile chosen = data_tile.From(first, 0);
          chosen.data += offsets[i];
          on_block(plain_tile.From(first + i, 0), chosen, 1, patch.columns);
        }
      }
      return;
    }
    const int64_t height = shared_ ? patch.rows : 1;
    for (int64_t row = 0; row < patch.rows; row += height) {
      for (int64_t column = 0; column < patch.columns; column += kBatch) {
        const int64_t count = std::min(kBatch, patch.columns - column);
        FindOffsets(index_tiles, row, column, &Tile::column_step, count, offsets.data());
        const Tile from = plain_tile.From(row, column), chosen = data_tile.From(row, column);
        if (height > 1 && IsMostlyRuns(offsets.data(), count)) {
          for (int64_t i = 0, end = 0; i < count; i = end) {
            for (end = i + 1; end < count && Follows(offsets.data(), end);) ++end;
            on_block(from.From(0, i), {chosen.data + offsets[i], chosen.row_step, element_size_},
                     height, end - i);
          }
        } else {
          for (int64_t i = 0; i < height; ++i)
            on_batch(from.From(i, 0), chosen.at(i, 0), offsets.data(), count);
        }
      }
    }
  }

 private:
  static constexpr size_t kFirstIndex = 2;
  static constexpr int64_t kCost = 2;

  // Of the elements that are chosen from there on, down the rows or along the columns.
  void FindOffsets(const std::array<Tile, kMaxRank>& indices, int64_t row, int64_t column,
                   int64_t Tile::* direction, int64_t count, int64_t* offsets) const {
    const int64_t own_step = Tile{nullptr, nest_.row_step(1), nest_.column_step(1)}.*direction;
    const bool moves = own_step != 0 || axes_.empty();
    for (int64_t i = 0; moves && i < count; ++i) offsets[i] = i * own_step;
    for (size_t a = 0; a < axes_.size(); ++a) {
      axes_[a].FindOffsets(indices[a].at(row, column), indices[a].*direction, count, moves || a > 0,
                           offsets);
    }
  }

  bool Follows(const int64_t* offsets, int64_t i) const {
    return offsets[i] == offsets[i - 1] + element_size_;
  }

  // As in padding, and in the frames of a signal.
  bool IsMostlyRuns(const int64_t* offsets, int64_t count) const {
    constexpr int64_t kLeastMeanRun = 5;
    int64_t runs = 1;
    for (int64_t i = 1; i < count && runs * kLeastMeanRun <= count; ++i)
      runs += Follows(offsets, i) ? 0 : 1;
    return runs * kLeastMeanRun <= count;
  }

  bool whole_rows_ = false;  // No index changes along a row.
  bool shared_ = false;      // All rows of a plane have the same indices.
  int64_t element_size_ = 0;
  std::vector<IndexedAxis> axes_;
  LoopNest nest_;
  std::vector<Operand> operands_;
};

using BatchFunction = void (*)(Tile plain, std::byte* data, const int64_t* offsets, int64_t count);

template <size_t kSize, bool kToData>
void MoveBatch(Tile plain, std::byte* data, const int64_t* offsets, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::byte* chosen = data + offsets[i];
    std::memmove(kToData ? chosen : plain.at(0, i), kToData ? plain.at(0, i) : chosen, kSize);
  }
}

template <bool kToData>
BatchFunction MoverOf(DataType dtype) {
  return VisitElementType(dtype, []<class T>(T) { return &MoveBatch<sizeof(T), kToData>; });
}

class GatherKernel final : public Kernel {
  using Step = contract::Gather;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    walk_.Reset(shapes[Step::kY], shapes[Step::kData], shapes.inputs.subspan(Step::kIndices),
                LoopNest::Order::kFastest);
    element_size_ = SizeOf(shapes[Step::kY].dtype);
    pick_ = MoverOf<false>(shapes[Step::kY].dtype);
    return 0;
  }

  void Run(const StepData& data) override {
    const auto copy = [this](const Tile& y, const Tile& chosen, int64_t rows, int64_t columns) {
      const auto size = static_cast<int64_t>(element_size_);
      // A short row of a table is copied sooner than CopyTile has chosen how.
      if (rows == 1 && y.column_step == size && chosen.column_step == size) {
        std::memcpy(y.data, chosen.data, columns * size);
      } else {
        CopyTile(chosen, y, rows, columns, element_size_);
      }
    };
    walk_.nest().ForEachPatch(data.pool, [&](const LoopNest::Patch& patch, int) {
      walk_.Visit(patch, data.outputs[Step::kY], data.inputs[Step::kData],
                  data.inputs + Step::kIndices.index, copy, pick_);
    });
  }

  std::string_view name() const override { return "Gather"; }

 private:
  size_t element_size_ = 0;
  BatchFunction pick_ = nullptr;
  IndexedWalk walk_;
};

class ScatterKernel final : public Kernel {
  using Step = contract::Scatter;

 public:
  explicit ScatterKernel(const fb::Scatter& op) : op_(op.op()) {}

  size_t Prepare(const StepShapes& shapes) override {
    walk_.Reset(shapes[Step::kUpdates], shapes[Step::kData], shapes.inputs.subspan(Step::kIndices),
                LoopNest::Order::kRowMajor);
    dtype_ = shapes[Step::kUpdates].dtype;
    assign_ = MoverOf<true>(dtype_);
    update_ = VisitElementType(dtype_, []<class T>(T) { return &Update<T>; });
    return 0;
  }

  // Two updates may meet in one element, so threads share only rows in which they cannot.
  void Run(const StepData& data) override {
    const LoopNest& nest = walk_.nest();
    if (nest.positions() == 0) return;
    const auto update_batch = [this](Tile updates, std::byte* target, const int64_t* offsets,
                                     int64_t count) {
      if (op_ == fb::ScatterOp::Assign) return assign_(updates, target, offsets, count);
      update_(op_, updates, {target, 0, 0}, offsets, count);
    };
    const auto update_block = [this](Tile updates, Tile target, int64_t rows, int64_t columns) {
      UpdateBlock(updates, target, rows, columns);
    };
    const int64_t grain = CeilDiv(kParallelGrain, nest.columns());
    const int64_t parts =
        walk_.has_own_rows() ? std::clamp<int64_t>(nest.rows() / grain, 1, data.pool.size()) : 1;
    for (int64_t plane = 0; plane < nest.planes(); ++plane) {
      data.pool.ParallelFor(parts, [&](int64_t part, int /*worker*/) {
        const int64_t first = nest.rows() * part / parts, end = nest.rows() * (part + 1) / parts;
        walk_.Visit({plane, first, 0, end - first, nest.columns()}, data.inputs[Step::kUpdates],
                    data.outputs[Step::kData], data.inputs + Step::kIndices.index, update_block,
                    update_batch);
      });
    }
  }

  std::string_view name() const override { return "Scatter"; }

 private:
  void UpdateBlock(Tile updates, Tile target, int64_t rows, int64_t columns) const {
    if (op_ == fb::ScatterOp::Assign)
      return CopyTile(updates, target, rows, columns, SizeOf(dtype_));
    if (op_ == fb::ScatterOp::Add && dtype_ == DataType::kFloat &&
        updates.column_step == sizeof(float) && target.column_step == sizeof(float))
      return RT2_DISPATCH(kFoldKernels).add_to_rows(updates, target, rows, columns);
    for (int64_t row = 0; row < rows; ++row)
      update_(op_, updates.From(row, 0), target.From(row, 0), nullptr, columns);
  }

  template <class Value>
  static Value Combine(fb::ScatterOp op, Value old, Value update) {
    if (op == fb::ScatterOp::Add) return Sum(old, update);
    if (op == fb::ScatterOp::Mul) return Product(old, update);
    if (op == fb::ScatterOp::Max) return Larger(old, update);
    return op == fb::ScatterOp::Min ? Smaller(old, update) : update;
  }

  // Null offsets are all 0.
  template <class T>
  static void Update(fb::ScatterOp op, Tile updates, Tile data, const int64_t* offsets,
                     int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      std::byte* target = data.at(0, i) + (offsets != nullptr ? offsets[i] : 0);
      StoreAt<T>(target, Combine(op, ValueAt<T>(target), ValueAt<T>(updates.at(0, i))));
    }
  }

  fb::ScatterOp op_;
  DataType dtype_ = DataType::kUndefined;
  BatchFunction assign_ = nullptr;
  void (*update_)(fb::ScatterOp, Tile, Tile, const int64_t*, int64_t) = nullptr;
  IndexedWalk walk_;
};

class NonZeroKernel final : public Kernel {
  using Step = contract::NonZero;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    x_ = shapes[Step::kX];
    positions_ = shapes[Step::kPositions];
    return 0;
  }

  void Run(const StepData& data) override {
    auto* positions = data.output<int64_t>(Step::kPositions);
    const auto* x = data.input<uint8_t>(Step::kX);
    std::array<int64_t, kMaxRank> position{};
    int64_t count = 0;
    for (int64_t left = x_.ElementCount(), offset = 0; left > 0; --left) {
      if (x[offset] != 0) {
        for (size_t axis = 0; axis < x_.rank(); ++axis) {
          const auto row = static_cast<int64_t>(axis);
          positions[row * positions_.strides[0] + count * positions_.strides[1]] = position[axis];
        }
        ++count;
      }
      for (size_t axis = x_.rank(); axis-- > 0;) {
        offset += x_.strides[axis];
        if (++position[axis] < x_.dims[axis]) break;
        offset -= x_.strides[axis] * x_.dims[axis];
        position[axis] = 0;
      }
    }
    *data.output<int64_t>(Step::kCount) = count;
  }

  std::string_view name() const override { return "NonZero"; }

 private:
  Operand x_;
  Operand positions_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Gather&) {
  return std::make_unique<GatherKernel>();
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Scatter& op) {
  return std::make_unique<ScatterKernel>(op);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::NonZero&) {
  return std::make_unique<NonZeroKernel>();
}

}  // namespace rt2
