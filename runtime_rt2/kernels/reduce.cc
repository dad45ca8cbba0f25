// Reduce and Cumulate.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <limits>
#include <memory>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/kernels/element.h"
#include "runtime_rt2/kernels/fold.h"
#include "runtime_rt2/kernels/kernels.h"
#include "runtime_rt2/kernels/loop_nest.h"

namespace rt2 {
namespace {

using fb::ReduceOp;

template <class T>
WideType<T> Identity(ReduceOp op) {
  if (op != ReduceOp::Max && op != ReduceOp::Min) return op == ReduceOp::Prod ? 1 : 0;
  if constexpr (std::is_floating_point_v<WideType<T>>) {
    return op == ReduceOp::Max ? -INFINITY : INFINITY;
  } else if constexpr (std::is_same_v<T, Boolean>) {
    return op == ReduceOp::Max ? 0 : 1;
  } else {
    return op == ReduceOp::Max ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  }
}

template <class T>
void FoldRows(ReduceOp op, Tile tile, int64_t rows, int64_t columns, WideType<T>* totals) {
  int64_t done = 0;
  if constexpr (std::is_same_v<T, float>) {
    done = RT2_DISPATCH(kFoldKernels).fold_rows(op, tile, rows, columns, totals);
  }
  // Short runs, so that the cache holds the tile's lines whichever way it lies.
  constexpr int64_t kRun = 128;
  VisitCombiner<WideType<T>>(op, [&](auto combine) {
    for (int64_t first = 0; first < columns && done < rows; first += kRun) {
      const int64_t last = std::min(columns, first + kRun);
      for (int64_t row = done; row < rows; ++row) {
        WideType<T> total = totals[row];
        for (int64_t i = first; i < last; ++i) total = combine(total, ValueAt<T>(tile.at(row, i)));
        totals[row] = total;
      }
    }
  });
}

void RequireReducedDims(const Operand& x, const Operand& y, uint32_t axes) {
  Require(x.rank() == y.rank() && axes >> x.rank() == 0, "reduced axes within the rank");
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    Require(y.dims[axis] == ((axes >> axis & 1U) != 0 ? 1 : x.dims[axis]), "the reduced dims");
  }
}

class ReduceKernel final : public Kernel {
 public:
  explicit ReduceKernel(const fb::Reduce& op)
      : op_(op.op() == ReduceOp::Mean ? ReduceOp::Sum : op.op()),
        mean_(op.op() == ReduceOp::Mean),
        axes_(op.axes()) {}

  size_t Prepare(const StepShapes& shapes) override {
    RequireOperands(shapes, 1, 1);
    const Operand& x = shapes.inputs[0];
    const Operand& y = shapes.outputs[0];
    Require(x.dtype == y.dtype, "a reduction to the same type");
    RequireReducedDims(x, y, axes_);
    reduced_.Reset(std::array{x}, LoopNest::Order::kFastest, 1, axes_);
    kept_.Reset(std::array{x, y}, LoopNest::Order::kFastest, 1, ~axes_);
    const bool across = std::abs(kept_.column_step(0)) < std::abs(reduced_.column_step(0));
    // A group that lies across its terms spans whole cache lines, however long it takes.
    const int64_t terms = std::max<int64_t>(reduced_.positions(), 1);
    group_ = std::clamp<int64_t>(kParallelGrain / terms / 16 * 16, across ? 16 : 1, kMaxGroup);
    grain_ = CeilDiv(kParallelGrain, terms * std::clamp<int64_t>(kept_.columns(), 1, group_));
    reduce_group_ =
        VisitElementType(x.dtype, []<class T>(T) { return &ReduceKernel::ReduceGroup<T>; });
    return 0;
  }

  void Run(const StepData& data) override {
    const int64_t groups_in_row = CeilDiv(kept_.columns(), group_);
    const int64_t groups = kept_.planes() * kept_.rows() * groups_in_row;
    data.pool.ParallelRanges(groups, grain_, [&](int64_t begin, int64_t end, int) {
      for (int64_t group = begin; group < end; ++group) {
        const int64_t row = group / groups_in_row;
        const int64_t column = group % groups_in_row * group_;
        const LoopNest::Patch patch{row / kept_.rows(), row % kept_.rows(), column, 1,
                                    std::min(group_, kept_.columns() - column)};
        const Tile x = reduced_.positions() > 0 ? kept_.At(0, data.inputs[0], patch) : Tile{};
        (this->*reduce_group_)(x, kept_.At(1, data.outputs[0], patch), patch.columns);
      }
    });
  }

  std::string_view name() const override { return "Reduce"; }

 private:
  static constexpr int64_t kMaxGroup = 256;

  // Computes `count` neighbouring results. `x` and `y` hold them as the columns of one row.
  template <class T>
  void ReduceGroup(Tile x, Tile y, int64_t count) const {
    using Wide = WideType<T>;
    std::array<Wide, kMaxGroup> totals;
    std::fill_n(totals.begin(), count, Identity<T>(op_));
    const int64_t terms = reduced_.positions();
    for (int64_t plane = 0; plane < reduced_.planes() && terms > 0; ++plane) {
      const Tile part = reduced_.Plane(0, x.data, plane);
      for (int64_t row = 0; row < reduced_.rows(); ++row) {
        FoldRows<T>(op_, {part.at(row, 0), x.column_step, part.column_step}, count,
                    reduced_.columns(), totals.data());
      }
    }
    const bool divide = mean_ && (terms > 0 || std::is_floating_point_v<Wide>);
    for (int64_t i = 0; i < count; ++i) {
      StoreAt<T>(y.at(0, i), divide ? totals[i] / static_cast<Wide>(terms) : totals[i]);
    }
  }

  ReduceOp op_;
  bool mean_;
  uint32_t axes_;
  LoopNest kept_;
  LoopNest reduced_;
  int64_t group_ = 1;
  int64_t grain_ = 1;
  void (ReduceKernel::*reduce_group_)(Tile, Tile, int64_t) const = nullptr;
};

// A kernel that maps each line of x along one axis to a line, or one element, of y.
class LineKernel : public Kernel {
 public:
  void Run(const StepData& data) override {
    if (line_.length == 0) return;
    lines_.ForEachPosition<2>(data.pool, {data.inputs[0], data.outputs[0]},
                              [&](const auto& at, int) { function_(line_, at[0], at[1]); });
  }

 protected:
  struct Line {
    int64_t length, x_step, y_step;
    ReduceOp op;
    bool last_index;
  };
  using Function = void (*)(Line line, const std::byte* x, std::byte* y);

  void SetLines(const Operand& x, const Operand& y, size_t axis, ReduceOp op, bool last_index,
                Function function) {
    line_ = {x.dims[axis], StepInBytes(x, axis), StepInBytes(y, axis), op, last_index};
    lines_.Reset(std::array{x, y}, LoopNest::Order::kFastest, 2 * line_.length, ~(1U << axis));
    function_ = function;
  }

 private:
  Line line_{};
  LoopNest lines_;
  Function function_ = nullptr;
};

class ArgReduceKernel final : public LineKernel {
 public:
  explicit ArgReduceKernel(const fb::Reduce& op) : op_(op) {}

  size_t Prepare(const StepShapes& shapes) override {
    RequireOperands(shapes, 1, 1);
    const Operand& x = shapes.inputs[0];
    const Operand& y = shapes.outputs[0];
    Require(y.dtype == DataType::kInt64 && std::has_single_bit(op_.axes()),
            "int64 positions along one axis");
    RequireReducedDims(x, y, op_.axes());
    if (x.ElementCount() == 0 && y.ElementCount() > 0) {
      throw Error(Code::kInvalidInput, "an empty axis has no largest or smallest element");
    }
    SetLines(x, y, std::countr_zero(op_.axes()), op_.op(), op_.last_index(),
             VisitElementType(x.dtype, []<class T>(T) -> Function { return FindExtreme<T>; }));
    return 0;
  }

  std::string_view name() const override { return fb::EnumNameReduceOp(op_.op()); }

 private:
  template <class T>
  static void FindExtreme(Line line, const std::byte* x, std::byte* y) {
    auto best = ValueAt<T>(x);
    int64_t position = 0;
    for (int64_t i = 1; i < line.length; ++i) {
      const auto value = ValueAt<T>(x + i * line.x_step);
      if (line.op == ReduceOp::ArgMax ? value < best : value > best) [[likely]]
        continue;
      const bool tie = value == best || (IsNan(value) && IsNan(best));
      if (tie ? line.last_index : !IsNan(best)) {
        best = value;
        position = i;
      }
    }
    StoreAt<int64_t>(y, position);
  }

  const fb::Reduce& op_;
};

class CumulateKernel final : public LineKernel {
 public:
  explicit CumulateKernel(const fb::Cumulate& op) : op_(op) {}

  size_t Prepare(const StepShapes& shapes) override {
    RequireOperands(shapes, 1, 1);
    const Operand& x = shapes.inputs[0];
    const Operand& y = shapes.outputs[0];
    Require(
        x.dtype == y.dtype && SameDims(x, y) && op_.axis() < x.rank() && op_.op() <= ReduceOp::Prod,
        "running sums or products along an axis, of the same type and dims");
    SetLines(x, y, op_.axis(), op_.op(), false,
             VisitElementType(x.dtype, []<class T>(T) -> Function { return Cumulate<T>; }));
    return 0;
  }

  std::string_view name() const override { return "Cumulate"; }

 private:
  template <class T>
  static void Cumulate(Line line, const std::byte* x, std::byte* y) {
    WideType<T> total = Identity<T>(line.op);
    for (int64_t i = 0; i < line.length; ++i) {
      const WideType<T> value = ValueAt<T>(x + i * line.x_step);
      total = line.op == ReduceOp::Sum ? Sum(total, value) : Product(total, value);
      StoreAt<T>(y + i * line.y_step, total);
    }
  }

  const fb::Cumulate& op_;
};

}  // namespace

std::unique_ptr<Kernel> MakeKernel(const fb::Reduce& op) {
  Require(op.op() <= ReduceOp::MAX, "a known reduction");
  if (op.op() >= ReduceOp::ArgMax) return std::make_unique<ArgReduceKernel>(op);
  return std::make_unique<ReduceKernel>(op);
}

std::unique_ptr<Kernel> MakeKernel(const fb::Cumulate& op) {
  return std::make_unique<CumulateKernel>(op);
}

}  // namespace rt2
