// Gather, Scatter and NonZero.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/index_error.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"
#include "runtime_rt2/format/limits.h"

namespace rt2 {
namespace {

[[noreturn]] void RejectIndex(int64_t index, int64_t size) { throw IndexError(index, size); }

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
    nest_.Reset(operands_, order, /*cost=*/2);
    axes_.clear();
    whole_rows_ = true;
    for (size_t i = 0; i < indices.size(); ++i) {
      const DataType dtype = indices[i].dtype;
      axes_.push_back(
          {data.dims[rank + i], StepInBytes(data, rank + i), dtype == DataType::kInt64});
      whole_rows_ = whole_rows_ && nest_.column_step(kFirstIndex + i) == 0;
    }
  }

  const LoopNest& nest() const { return nest_; }

  // In row-major order, calls on_row(plain, data, count) for a row along which no index changes,
  // and otherwise on_batch(plain, data, offsets, count): element i of `data` is offsets[i] further.
  template <class OnRow, class OnBatch>
  void Visit(const LoopNest::Patch& patch, const std::byte* plain, const std::byte* data,
             const std::byte* const* indices, OnRow on_row, OnBatch on_batch) const {
    const Tile plain_tile = nest_.At(0, plain, patch);
    const Tile data_tile = nest_.At(1, data, patch);
    std::array<Tile, kMaxRank> index_tiles;
    for (size_t i = 0; i < axes_.size(); ++i) {
      index_tiles[i] = nest_.At(kFirstIndex + i, indices[i], patch);
    }
    std::array<int64_t, kBatch> offsets;
    for (int64_t row = 0; row < patch.rows; ++row) {
      if (whole_rows_) {
        FindOffsets(index_tiles, row, 0, 1, offsets.data());
        Tile chosen = data_tile.From(row, 0);
        chosen.data += offsets[0];
        on_row(plain_tile.From(row, 0), chosen, patch.columns);
        continue;
      }
      for (int64_t column = 0; column < patch.columns; column += kBatch) {
        const int64_t count = std::min(kBatch, patch.columns - column);
        FindOffsets(index_tiles, row, column, count, offsets.data());
        on_batch(plain_tile.From(row, column), data_tile.From(row, column), offsets.data(), count);
      }
    }
  }

 private:
  static constexpr size_t kFirstIndex = 2;

  struct IndexedAxis {
    int64_t size;
    int64_t step;
    bool wide;
  };

  void FindOffsets(const std::array<Tile, kMaxRank>& indices, int64_t row, int64_t column,
                   int64_t count, int64_t* offsets) const {
    if (axes_.empty()) offsets[0] = 0;
    for (size_t a = 0; a < axes_.size(); ++a) {
      const IndexedAxis axis = axes_[a];
      const Tile tile = indices[a].From(row, column);
      for (int64_t i = 0; i < count; ++i) {
        const std::byte* at = tile.at(0, i);
        const int64_t index = axis.wide ? ValueAt<int64_t>(at) : ValueAt<int32_t>(at);
        if (index < -axis.size || index >= axis.size) RejectIndex(index, axis.size);
        offsets[i] =
            (a == 0 ? 0 : offsets[i]) + (index < 0 ? index + axis.size : index) * axis.step;
      }
    }
  }

  bool whole_rows_ = false;
  std::vector<IndexedAxis> axes_;
  LoopNest nest_;
  std::vector<Operand> operands_;
};

class GatherKernel final : public Kernel {
  using Step = contract::Gather;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    walk_.Reset(shapes[Step::kY], shapes[Step::kData], shapes.inputs.subspan(Step::kIndices),
                LoopNest::Order::kFastest);
    element_size_ = SizeOf(shapes[Step::kY].dtype);
    pick_ = VisitElementType(shapes[Step::kY].dtype, []<class T>(T) { return &Pick<sizeof(T)>; });
    return 0;
  }

  void Run(const StepData& data) override {
    const auto copy_row = [this](const Tile& y, const Tile& chosen, int64_t count) {
      CopyTile(chosen, y, 1, count, element_size_);
    };
    walk_.nest().ForEachPatch(data.pool, [&](const LoopNest::Patch& patch, int) {
      walk_.Visit(patch, data.outputs[Step::kY], data.inputs[Step::kData],
                  data.inputs + Step::kIndices.index, copy_row, pick_);
    });
  }

  std::string_view name() const override { return "Gather"; }

 private:
  template <size_t kSize>
  static void Pick(Tile y, Tile data, const int64_t* offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i) std::memmove(y.at(0, i), data.at(0, i) + offsets[i], kSize);
  }

  size_t element_size_ = 0;
  void (*pick_)(Tile, Tile, const int64_t*, int64_t) = nullptr;
  IndexedWalk walk_;
};

class ScatterKernel final : public Kernel {
  using Step = contract::Scatter;

 public:
  explicit ScatterKernel(const fb::Scatter& op) : op_(op.op()) {}

  size_t Prepare(const StepShapes& shapes) override {
    walk_.Reset(shapes[Step::kUpdates], shapes[Step::kData], shapes.inputs.subspan(Step::kIndices),
                LoopNest::Order::kRowMajor);
    element_size_ = SizeOf(shapes[Step::kUpdates].dtype);
    update_ = VisitElementType(shapes[Step::kUpdates].dtype, []<class T>(T) { return &Update<T>; });
    return 0;
  }

  // One thread does it all, as two updates may meet in one element.
  void Run(const StepData& data) override {
    const auto update_batch = [this](Tile updates, Tile target, const int64_t* offsets,
                                     int64_t count) {
      update_(op_, updates, target, offsets, count);
    };
    const auto update_row = [this](Tile updates, Tile target, int64_t count) {
      if (op_ == fb::ScatterOp::Assign) return CopyTile(updates, target, 1, count, element_size_);
      update_(op_, updates, target, nullptr, count);
    };
    const LoopNest& nest = walk_.nest();
    for (int64_t plane = 0; plane < nest.planes() && nest.positions() > 0; ++plane) {
      walk_.Visit({plane, 0, 0, nest.rows(), nest.columns()}, data.inputs[Step::kUpdates],
                  data.outputs[Step::kData], data.inputs + Step::kIndices.index, update_row,
                  update_batch);
    }
  }

  std::string_view name() const override { return "Scatter"; }

 private:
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
  size_t element_size_ = 0;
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
