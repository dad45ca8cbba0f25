// Every kind of gather and scatter is one step, over views that are broadcast to the same dims.
#include "compiler/lowering/steps/indexing.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/state/marks.h"

namespace ge {
namespace {

// Position p selects data[p, indices[0][p], indices[1][p], ...].
struct Selection {
  View data;
  std::vector<View> indices;
};

// Makes `axis` the last one, for an index to choose along.
View WithIndexedAxis(const View& view, const View& x, size_t axis) {
  return view.WithAxis(view.rank(), x.dims[axis], x.strides[axis]);
}

Selection SelectElements(const View& x, size_t axis, const View& indices) {
  View data = x;
  data.dims = indices.dims;
  data.strides[axis] = 0;
  return {WithIndexedAxis(data, x, axis), {indices}};
}

// The tuples on the last axis of `tuples` choose along the axes of x from `first` on. Of the axes
// before those, `batch` are shared with `tuples`.
Selection SelectSlices(const View& x, size_t first, size_t batch, const View& tuples) {
  const size_t depth = *tuples.dims.back().constant();
  const size_t tuple_axis = tuples.rank() - 1;
  View data = x;
  View indices = tuples;
  for (size_t i = 0; i < depth; ++i) data = data.At(first, 0);
  for (size_t axis = batch; axis < tuple_axis; ++axis) {
    data = data.WithAxis(first + axis - batch, tuples.dims[axis]);
  }
  for (size_t axis = batch; axis < first; ++axis) indices = indices.WithAxis(axis, x.dims[axis]);
  for (size_t axis = first + depth; axis < x.rank(); ++axis) {
    indices = indices.WithAxis(indices.rank() - 1, x.dims[axis]);
  }
  Selection selection = {data, {}};
  for (size_t i = 0; i < depth; ++i) {
    selection.data = WithIndexedAxis(selection.data, x, first + i);
    selection.indices.push_back(indices.At(indices.rank() - 1, static_cast<int64_t>(i)));
  }
  return selection;
}

void AddGather(OpLowering& op, const Selection& selection, const View& y) {
  using Step = contract::Gather;
  op.AddStep(fb::CreateGather(op.tables()),
             {{Step::kData, selection.data}, {Step::kIndices, selection.indices}, {Step::kY, y}});
}

void LowerGather(OpLowering& op) {
  const View x = op.Input(0);
  const View indices = op.Input(1);
  const View y = op.Output(0, indices.rank() == 1 ? x.Order() : AxisOrder(), AnyView);
  GatherAlong(op, x, AxesIn(*op.node().input(2), x.rank())[0], indices, y);
}

void LowerGatherElements(OpLowering& op) {
  const View x = op.Input(0);
  const size_t axis = AxisFromStart(op.node().attr<int64_t>("dim"), x.rank());
  const Selection selection = SelectElements(x, axis, op.Input(1));
  AddGather(op, selection, op.Output(0));
}

void LowerWeightedGather(OpLowering& op) {
  using Step = contract::WeightedGather;
  const View x = op.Input(0);
  const View y = op.Output(0, x.Order());
  const auto with_taps_last = [&](size_t port) {
    const View taps = op.Input(port);
    return taps.At(0, 0).BroadcastTo(y.dims).WithAxis(y.rank(), taps.dims[0], taps.strides[0]);
  };
  const size_t axis = op.node().attr<int64_t>("axis");
  op.AddStep(fb::CreateWeightedGather(op.tables(), op.node().attr<bool>("maximum")),
             {{Step::kData, SelectElements(x, axis, y).data},
              {Step::kIndices, with_taps_last(1)},
              {Step::kWeights, with_taps_last(2)},
              {Step::kY, y}});
}

void LowerGatherNd(OpLowering& op) {
  const View x = op.Input(0);
  const View tuples = op.Input(1);
  const size_t batch = AxisFromStart(op.node().attr<int64_t>("batch_dims"), tuples.rank());
  AddGather(op, SelectSlices(x, batch, batch, tuples), op.Output(0));
}

// The indices of a ScatterElements as a vector, without the repeats that a broadcast makes.
View ScatteredPlaces(OpLowering& op) {
  const Value* indices = op.node().input(1);
  if (const Node* broadcast = MadeBy(indices, "BroadcastTo")) indices = broadcast->input(0);
  return op.Reshaped(op.Dense(op.ViewOf(*indices)), {Product(indices->dims())});
}

// The output, holding the data.
View DataToUpdate(OpLowering& op) {
  View data = op.Input(0);
  const std::optional<uint32_t> state = UpdatedState(op.node());
  if (state) op.emitter().plan().UpdateStateInPlace(*state, data.dims, ScatteredPlaces(op));
  if (state || op.emitter().TakeOver(op.node(), 0)) {
    op.SetOutput(0, data);
    return data;
  }
  const bool updated_again = std::ranges::any_of(op.node().output()->uses(), [](const Use& use) {
    return use.port == 0 && IsScatter(*use.node);
  });
  View y = updated_again ? op.Temporary(data.dtype, data.dims, data.Order())
                         : op.Output(0, data.Order());
  if (updated_again) {
    op.emitter().owned().AddTemporary(y.buffer);
    op.SetOutput(0, y);
  }
  op.Copy({data}, {y});
  return y;
}

void AddScatter(OpLowering& op, const Selection& selection) {
  using Step = contract::Scatter;
  static const std::map<std::string, fb::ScatterOp> kOps = {
      {"none", fb::ScatterOp::Assign}, {"add", fb::ScatterOp::Add}, {"mul", fb::ScatterOp::Mul},
      {"max", fb::ScatterOp::Max},     {"min", fb::ScatterOp::Min},
  };
  op.AddStep(fb::CreateScatter(op.tables(), kOps.at(op.node().attr<std::string>("reduction"))),
             {{Step::kUpdates, op.Input(2)},
              {Step::kIndices, selection.indices},
              {Step::kData, selection.data}});
}

void LowerScatterElements(OpLowering& op) {
  const View y = DataToUpdate(op);
  const size_t axis = AxisFromStart(op.node().attr<int64_t>("axis"), y.rank());
  AddScatter(op, SelectElements(y, axis, op.Input(1)));
}

void LowerScatterNd(OpLowering& op) {
  const View y = DataToUpdate(op);
  AddScatter(op, SelectSlices(y, 0, 0, op.Input(1)));
}

void LowerIota(OpLowering& op) {
  op.AddStep(fb::CreateIota(op.tables()), {{contract::Iota::kY, op.Output(0)}});
}

void LowerRandomBits(OpLowering& op) {
  op.AddStep(fb::CreateRandomBits(op.tables()), {{contract::RandomBits::kY, op.Output(0)}});
}

const OpLowerings kLowerings({
    {"RandomBits", LowerRandomBits},
    {"Iota", LowerIota},
    {"GatherV2", LowerGather},
    {"GatherElements", LowerGatherElements},
    {"GatherND", LowerGatherNd},
    {"WeightedGather", LowerWeightedGather},
    {"ScatterElements", LowerScatterElements},
    {"ScatterND", LowerScatterNd},
});

}  // namespace

void GatherAlong(OpLowering& op, const View& x, size_t axis, const View& indices, const View& y) {
  AddGather(op, SelectSlices(x, axis, 0, indices.WithAxis(indices.rank(), 1)), y);
}

}  // namespace ge
