// Reduce and Cumulate.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <memory>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/fold.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"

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
  if constexpr (std::is_same_v<T, float>) {
    if (RT2_DISPATCH(kFoldKernels).fold_rows(op, tile, rows, columns, totals)) return;
  }
  if constexpr (std::is_same_v<T, WideType<T>>) {
    constexpr int64_t kWorthVectors = 16;
    if (op == ReduceOp::Sum && tile.column_step == sizeof(T) && columns >= kWorthVectors) {
      const FoldKernels& kernels = RT2_DISPATCH(kFoldKernels);
      const auto sum_rows = std::is_same_v<T, double> ? kernels.sum_doubles : kernels.sum_integers;
      return sum_rows(tile, rows, columns, totals);
    }
  }
  // Short runs, so that the cache holds the tile's lines whichever way it lies.
  constexpr int64_t kRun = 128;
  VisitCombiner<WideType<T>>(op, [&](auto combine) {
    for (int64_t first = 0; first < columns; first += kRun) {
      const int64_t last = std::min(columns, first + kRun);
      for (int64_t row = 0; row < rows; ++row) {
        WideType<T> total = totals[row];
        for (int64_t i = first; i < last; ++i) total = combine(total, ValueAt<T>(tile.at(row, i)));
        totals[row] = total;
      }
    }
  });
}

// A kernel that walks some axes of x, its terms, for each position on the other axes. It works on
// a group of neighbouring positions at once, so that it uses whole cache lines however x lies.
class GroupKernel : public Kernel {
 public:
  void Run(const StepData& data) override {
    const int64_t groups_in_row = CeilDiv(kept_.columns(), group_size_);
    const int64_t groups = kept_.planes() * kept_.rows() * groups_in_row;
    data.pool.ParallelRanges(groups, grain_, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t row = index / groups_in_row;
        const int64_t column = index % groups_in_row * group_size_;
        const LoopNest::Patch patch{row / kept_.rows(), row % kept_.rows(), column, 1,
                                    std::min(group_size_, kept_.columns() - column)};
        // An empty operand has no address.
        const auto at = [&](size_t operand, const std::byte* origin) {
          return origin != nullptr ? kept_.At(operand, origin, patch) : Tile{};
        };
        function_(*this, {at(0, data.inputs[contract::Transform::kX]),
                          at(1, data.outputs[contract::Transform::kY]), patch.columns});
      }
    });
  }

 protected:
  static constexpr int64_t kMaxGroup = 1024;

  // The tiles have one row, with a column for each position.
  struct Group {
    Tile x, y;
    int64_t size;
  };
  using Function = void (*)(const GroupKernel& kernel, const Group& group);

  void SetUp(const Operand& x, const Operand& y, uint32_t axes, int threads, Function function) {
    // Where several axes are reduced, y does not move along them and must not keep them from
    // merging.
    const std::array operands{x, y};
    terms_.Reset(std::span(operands).first(std::has_single_bit(axes) ? 2 : 1),
                 LoopNest::Order::kFastest, 1, axes);
    kept_.Reset(operands, LoopNest::Order::kFastest, 1, ~axes);
    constexpr int64_t kTwoLines = 32;
    const bool across = std::abs(kept_.column_step(0)) < std::abs(terms_.column_step(0));
    const int64_t terms = std::max<int64_t>(terms_.positions(), 1);
    // The CPU fetches ahead only along long runs of memory.
    const int64_t share = CeilDiv(CeilDiv(kept_.positions(), threads), kTwoLines) * kTwoLines;
    group_size_ =
        std::clamp<int64_t>(kParallelGrain / terms / kTwoLines * kTwoLines,
                            across ? std::clamp(share, kTwoLines, kMaxGroup) : 1, kMaxGroup);
    grain_ = CeilDiv(kParallelGrain, terms * std::clamp<int64_t>(kept_.columns(), 1, group_size_));
    function_ = function;
  }

  const LoopNest& terms() const { return terms_; }

 private:
  LoopNest kept_;
  LoopNest terms_;
  int64_t group_size_ = 1;
  int64_t grain_ = 1;
  Function function_ = nullptr;
};

class ReduceKernel final : public GroupKernel {
  using Step = contract::Reduce;

 public:
  explicit ReduceKernel(const fb::Reduce& op) : op_(op) {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    const Operand& y = shapes[Step::kY];
    SetUp(x, y, op_.axes(), shapes.threads, FunctionFor(x.dtype));
    return 0;
  }

  std::string_view name() const override { return finds_position() ? "ArgReduce" : "Reduce"; }

 private:
  bool finds_position() const { return op_.op() >= ReduceOp::ArgMax; }

  ReduceOp FoldOp() const {
    if (op_.op() == ReduceOp::ArgMax) return ReduceOp::Max;
    if (op_.op() == ReduceOp::ArgMin) return ReduceOp::Min;
    return op_.op() == ReduceOp::Mean ? ReduceOp::Sum : op_.op();
  }

  template <class T>
  void Reduce(const Group& group) const {
    using Wide = WideType<T>;
    std::array<Wide, kMaxGroup> totals;
    std::fill_n(totals.begin(), group.size, Identity<T>(FoldOp()));
    const int64_t count = terms().positions();
    for (int64_t plane = 0; plane < terms().planes() && count > 0; ++plane) {
      const Tile part = terms().Plane(0, group.x.data, plane);
      for (int64_t row = 0; row < terms().rows(); ++row) {
        FoldRows<T>(FoldOp(), {part.at(row, 0), group.x.column_step, part.column_step}, group.size,
                    terms().columns(), totals.data());
      }
    }
    if (finds_position()) return FindPositions<T>(group, totals.data());
    const bool divide = op_.op() == ReduceOp::Mean && (count > 0 || std::is_floating_point_v<Wide>);
    for (int64_t i = 0; i < group.size; ++i) {
      StoreAt<T>(group.y.at(0, i), divide ? totals[i] / static_cast<Wide>(count) : totals[i]);
    }
  }

  // Finding the extreme and then its place is quicker than tracking both, as the first is
  // vectorised.
  template <class T>
  void FindPositions(const Group& group, const WideType<T>* extremes) const {
    const int64_t last = terms().columns() - 1;
    const int64_t direction = op_.last_index() ? -1 : 1, step = terms().column_step(0);
    int64_t done = 0;
    if constexpr (std::is_same_v<T, float>) done = FindFloatPositions(group, extremes);
    for (int64_t i = done; i < group.size; ++i) {
      const auto extreme = static_cast<ValueType<T>>(extremes[i]);
      int64_t position = direction > 0 ? 0 : last;
      for (const int64_t end = last - position; position != end; position += direction) {
        const ValueType<T> value = ValueAt<T>(group.x.at(0, i) + position * step);
        if (value == extreme || IsNan(value)) break;
      }
      StoreAt<int64_t>(group.y.at(0, i), position);
    }
  }

  // Returns how many leading positions of the group the vector kernels could do.
  int64_t FindFloatPositions(const Group& group, const double* extremes) const {
    const FoldKernels& kernels = RT2_DISPATCH(kFoldKernels);
    const int64_t count = terms().columns(), step = terms().column_step(0);
    if (step == sizeof(float) && !op_.last_index()) {
      const float sign = op_.op() == ReduceOp::ArgMax ? 1 : -1;
      for (int64_t i = 0; i < group.size; ++i) {
        if (std::isnan(extremes[i])) return i;
        StoreAt<int64_t>(
            group.y.at(0, i),
            kernels.count_below(reinterpret_cast<const float*>(group.x.at(0, i)), count - 1, sign,
                                sign * static_cast<float>(extremes[i])));
      }
      return group.size;
    }
    if (group.x.column_step != sizeof(float) || count > INT32_MAX) return 0;
    std::array<float, kMaxGroup> wanted;
    std::array<int32_t, kMaxGroup> found;
    std::copy_n(extremes, group.size, wanted.begin());
    // Walked backwards, the last match is the first.
    const int64_t start = op_.last_index() ? 0 : count - 1, direction = op_.last_index() ? 1 : -1;
    const int64_t done = kernels.locate_in_rows(
        {group.x.data + start * step, sizeof(float), direction * step}, group.size,
        static_cast<int32_t>(count), wanted.data(), found.data());
    for (int64_t i = 0; i < done; ++i)
      StoreAt<int64_t>(group.y.at(0, i), start + direction * found[i]);
    return done;
  }

  static Function FunctionFor(DataType dtype) {
    return VisitElementType(dtype, []<class T>(T) -> Function {
      return [](const GroupKernel& kernel, const Group& group) {
        static_cast<const ReduceKernel&>(kernel).Reduce<T>(group);
      };
    });
  }

  const fb::Reduce& op_;
};

class CumulateKernel final : public GroupKernel {
  using Step = contract::Cumulate;

 public:
  explicit CumulateKernel(const fb::Cumulate& op) : op_(op) {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    const Operand& y = shapes[Step::kY];
    SetUp(x, y, 1U << op_.axis(), shapes.threads, FunctionFor(x.dtype));
    return 0;
  }

  std::string_view name() const override { return "Cumulate"; }

 private:
  template <class T>
  void Cumulate(const Group& group) const {
    const bool sum = op_.op() == ReduceOp::Sum;
    std::array<WideType<T>, kMaxGroup> totals;
    std::fill_n(totals.begin(), group.size, sum ? 0 : 1);
    const Tile x{group.x.data, group.x.column_step, terms().column_step(0)};
    const Tile y{group.y.data, group.y.column_step, terms().column_step(1)};
    const int64_t length = terms().columns();
    int64_t done = 0;
    if constexpr (std::is_same_v<T, float>) {
      if (sum && x.row_step == sizeof(T) && y.row_step == sizeof(T))
        done = RT2_DISPATCH(kFoldKernels).cumulate_rows(x, y, group.size, length, totals.data());
    }
    // Runs so short that their lines stay cached, even if all fall on one set.
    const int64_t run = std::abs(x.row_step) < std::abs(x.column_step) ? 4 : length;
    for (int64_t first = 0; first < length; first += run) {
      for (int64_t line = done; line < group.size; ++line) {
        WideType<T> total = totals[line];
        for (int64_t i = first; i < std::min(length, first + run); ++i) {
          const WideType<T> value = ValueAt<T>(x.at(line, i));
          total = sum ? Sum(total, value) : Product(total, value);
          StoreAt<T>(y.at(line, i), total);
        }
        totals[line] = total;
      }
    }
  }

  static Function FunctionFor(DataType dtype) {
    return VisitElementType(dtype, []<class T>(T) -> Function {
      return [](const GroupKernel& kernel, const Group& group) {
        static_cast<const CumulateKernel&>(kernel).Cumulate<T>(group);
      };
    });
  }

  const fb::Cumulate& op_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Reduce& op) {
  return std::make_unique<ReduceKernel>(op);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Cumulate& op) {
  return std::make_unique<CumulateKernel>(op);
}

}  // namespace rt2
