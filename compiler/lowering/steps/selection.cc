// Ops that choose elements by their values. Where the count depends on the data, the step gets room
// for the most there can be, and the result is a view of the part that it filled.
#include <algorithm>
#include <cstdint>
#include <optional>

#include "compiler/lowering/emit/op_lowering.h"
#include "compiler/lowering/steps/indexing.h"
#include "compiler/ops/core/control_flow.h"

namespace ge {
namespace {

View MoveAxis(const View& view, size_t from, size_t to) {
  return view.At(from, 0).WithAxis(to, view.dims[from], view.strides[from]);
}

Expr ReadCount(OpLowering& op, const View& count) {
  const Expr symbol = op.node().shape_info().result_sizes[0];
  op.ReadSize(symbol, count);
  return symbol;
}

void LowerNonZero(OpLowering& op) {
  using Step = contract::NonZero;
  const View x = op.Input(0);
  const View positions = op.Temporary(DataType::kInt64, {std::ssize(x.dims), Product(x.dims)});
  const View count = op.Temporary(DataType::kInt64, {});
  op.AddStep(fb::CreateNonZero(op.tables()),
             {{Step::kX, x}, {Step::kPositions, positions}, {Step::kCount, count}});
  op.SetOutput(0, positions.Sliced(1, 0, ReadCount(op, count)));
}

void LowerTopK(OpLowering& op) {
  using Step = contract::TopK;
  const View x = op.Input(0);
  const size_t axis = AxisFromStart(op.node().attr<int64_t>("dim"), x.rank());
  const auto last = [&](const View& view) { return MoveAxis(view, axis, x.rank() - 1); };
  op.AddStep(fb::CreateTopK(op.tables(), op.node().attr<bool>("largest")),
             {{Step::kX, last(x)},
              {Step::kValues, last(op.Output(0))},
              {Step::kIndices, last(op.Output(1))}});
}

void LowerUnique(OpLowering& op) {
  using Step = contract::Unique;
  const View x = op.Input(0);
  const size_t axis = AxisFromStart(op.node().attr<int64_t>("axis"), x.rank());
  const View first = op.Temporary(DataType::kInt64, {x.dims[axis]});
  const View inverse = op.Output(2);
  const View occurrences = op.Temporary(DataType::kInt64, {x.dims[axis]});
  const View count = op.Temporary(DataType::kInt64, {});
  op.AddStep(fb::CreateUnique(op.tables(), op.node().attr<int64_t>("sorted") != 0),
             {{Step::kX, MoveAxis(x, axis, 0)},
              {Step::kFirst, first},
              {Step::kInverse, inverse},
              {Step::kOccurrences, occurrences},
              {Step::kCount, count}});
  const Expr distinct = ReadCount(op, count);
  op.SetOutput(1, first.Sliced(0, 0, distinct));
  op.SetOutput(3, occurrences.Sliced(0, 0, distinct));
  GatherAlong(op, x, axis, first.Sliced(0, 0, distinct), op.Output(0));
}

void LowerNonMaxSuppression(OpLowering& op) {
  using Step = contract::NonMaxSuppression;
  Dims most = op.node().input(1)->dims();
  if (const std::optional<Expr> limit = KnownScalar(op.node().input(2))) {
    most.back() = Min(most.back(), Max(*limit, 0));
  }
  const View selected = op.Temporary(DataType::kInt64, {Product(most), 3});
  const View count = op.Temporary(DataType::kInt64, {});
  const bool centered = op.node().attr<int64_t>("center_point_box") != 0;
  op.AddStep(fb::CreateNonMaxSuppression(op.tables(), centered),
             {{Step::kBoxes, op.Input(0)},
              {Step::kScores, op.Input(1)},
              {Step::kLimit, op.Input(2)},
              {Step::kIouThreshold, op.Input(3)},
              {Step::kScoreThreshold, op.Input(4)},
              {Step::kSelected, selected},
              {Step::kCount, count}});
  op.SetOutput(0, selected.Sliced(0, 0, ReadCount(op, count)));
}

const OpLowerings kLowerings({
    {"NonZero", LowerNonZero},
    {"TopKV2", LowerTopK},
    {"Unique", LowerUnique},
    {"NonMaxSuppression", LowerNonMaxSuppression},
});

}  // namespace
}  // namespace ge
