// Ops of ONNX Runtime that have no counterpart in ONNX.
#include <algorithm>
#include <cmath>

#include "compiler/ops/composite/elimination.h"
#include "compiler/ops/composite/interpolation.h"
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// Gauss and Jordan's elimination, with partial pivoting.
Array Inverse(Expansion& op, Array x) {
  const int64_t size = RowsToEliminate(op, x);
  const Expr batch = Product(x.dims(0, x.rank() - 2));
  const Array rows = Iota(op, size).Unsqueeze(1);
  const Array unit = x.Like(Equals(rows, Iota(op, size))).BroadcastTo({batch, size, size});
  // Each turn drops the column that it has cleared.
  Array both = Concat({x.Reshape({batch, size, size}), unit}, 2);
  for (int64_t turn = 0; turn < size; ++turn) {
    const Array candidates = Abs(both.Slice(2, 0, 1).Slice(1, turn, size - turn));
    const Array chosen = Apply("ArgMaxV2", {candidates, Sizes(op, {1})}).Unsqueeze(1) + turn;
    const Array row = both.GatherElements(1, chosen.BroadcastTo({batch, 1, both.dim(2)}));
    const Array scaled = row / row.Slice(2, 0, 1);
    const Array swapped = Where(Equals(rows, chosen), both.Slice(1, turn, 1), both);
    both = Where(Equals(rows, turn), scaled, swapped - swapped.Slice(2, 0, 1) * scaled)
               .Slice(2, 1, both.dim(2) - 1);
  }
  return both.Reshape(x.dims());
}

Array UnfoldTensor(Expansion& op, Array x) {
  const int64_t axis = x.axis(Int(op, "dim"));
  const int64_t step = PositiveInt(op, "step");
  const Array windows =
      Apply("OverlappingWindows", {x, Sizes(op, {PositiveInt(op, "size")})}, {{"axis", axis}});
  return windows.Slice(axis, 0, CeilDiv(windows.dim(axis), step), step).MoveAxis(axis + 1, -1);
}

Array CropAndResize(Expansion& op, Array x, Array boxes, Array batch_indices) {
  op.RequireRank(0, 4);
  op.RequireRank(1, 2);
  const Dims crop = op.ReadInts(3);
  if (crop.size() != 2) op.Fail(Code::kShapeMismatch, "its crop_size must be a height and a width");
  const bool nearest = Choice(op, "mode", {"bilinear", "nearest"}) == "nearest";
  const Expr count = boxes.dim(0);
  Array outside = Scalar(op, DataType::kBool, 0);
  const Array image = batch_indices.As(DataType::kInt64).Reshape({1, count, 1, 1});
  Taps taps = {image, x.Like(1).BroadcastTo(image.dims())};
  for (const int64_t side : {0, 1}) {
    const Expr size = x.dim(2 + side);
    const Array start = boxes.Slice(1, side, 1), end = boxes.Slice(1, side + 2, 1);
    const Array step = (end - start) * (size - 1) / Max(crop[side] - 1, 1);
    const Array index = Iota(op, crop[side], x.dtype());
    // The last point is the box's end, however the steps round.
    const Array spread =
        Where(index < crop[side] - 1, start * (size - 1) + index * step, end * (size - 1));
    const Array point = Where(Scalar(op, DataType::kBool, Equal(crop[side], 1)),
                              (start + end) * (size - 1) / 2, spread)
                            .Unsqueeze(2 - side);
    outside = outside | (point < 0) | (point > size - 1);
    const Array inside = Clamp(nearest ? Floor(point + 0.5) : point, 0, size - 1);
    taps = Combined(taps, Bounded(TapsAround(inside, {}), size, "edge"), size);
  }
  const Array pixels = Apply("Contiguous", {x.MoveAxis(1, 3)}).MergeAxes(0, 3);
  const Array y = Sampled(pixels, 0, taps.Reshape({count * crop[0] * crop[1], 1}))
                      .SplitAxis(0, {count, crop[0], crop[1]});
  return Where(outside.Unsqueeze(3), Float(op, "extrapolation_value"), y).MoveAxis(3, 1);
}

// T5's buckets: one for each near distance, and then ever wider ones.
Array RelativePositionBias(Expansion& op, Array table, Array query_length, Array key_length) {
  op.RequireRank(0, 2);
  const bool both_ways = Flag(op, "is_bidirectional");
  const int64_t buckets = table.fixed_dim(0) / (both_ways ? 2 : 1);
  const int64_t near = std::max<int64_t>(buckets / 2, 1);
  const Expr queries = query_length.ReadInt(), keys = key_length.ReadInt();
  const Array ahead = Iota(op, keys) - Iota(op, queries).Unsqueeze(1);
  const Array distance = both_ways ? Abs(ahead) : Maximum(-ahead, 0);
  const double reach =
      std::log(static_cast<double>(PositiveInt(op, "max_distance")) / static_cast<double>(near));
  // The margin keeps a distance on a border in the upper bucket.
  const Array far =
      Log(Maximum(distance, near).As(DataType::kDouble) / near) / reach * (buckets - near) + 1e-9;
  Array bucket = Where(distance < near, distance, Minimum(distance.Like(far) + near, buckets - 1));
  if (both_ways) bucket = Where(ahead > 0, bucket + buckets, bucket);
  return table.Reshape({1, table.dim(1), table.dim(0)}).Gather(2, bucket);
}

std::vector<OpDef> MicrosoftOps() {
  return {
      {.name = "Inverse",
       .doc = "The inverse of each matrix.",
       .inputs = {"x"},
       .expand = Wide(Inverse)},
      {.name = "UnfoldTensor",
       .doc = "Windows of `size` along the axis `dim`, with their elements on a new last axis.",
       .inputs = {"x"},
       .attrs = {{"size", AttrType::kInt}, {"dim", -1}, {"step", 1}},
       .expand = Formula(UnfoldTensor)},
      {.name = "CropAndResize",
       .doc = "Resamples each box, whose corners run from 0 to 1, to `crop_size`; channels first.",
       .inputs = {"x", "rois", "batch_indices", "crop_size"},
       .attrs = {{"mode", "bilinear"}, {"extrapolation_value", 0.0}},
       .expand = Wide(CropAndResize)},
      {.name = "RelativePositionBias",
       .doc = "T5's bias for each query and key. The table lies in column-major order.",
       .inputs = {"bias_table", "query_length", "key_length"},
       .attrs = {{"max_distance", AttrType::kInt}, {"is_bidirectional", 0}},
       .expand = Formula(RelativePositionBias)},
  };
}

const BuiltinOps kOps(MicrosoftOps);

}  // namespace
}  // namespace ge::composite
