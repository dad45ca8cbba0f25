// Ops that make or choose elements by their positions.
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

Array Fill(Expansion& op, Array /*dims*/, Array value) {
  return value.Scalar().BroadcastTo(op.ReadInts(0));
}

Array Range(Expansion& op, Array start, Array limit, Array delta) {
  op.SameType(0, 1);
  const DataType dtype = op.SameType(0, 2);
  if (IsFloat(dtype)) {
    const auto exact = [](Array x) { return x.Scalar().As(DataType::kDouble); };
    op.Require(Equal(Equals(delta, 0).ReadInt(), 0), "its step is 0");
    const Expr count = Ceil((exact(limit) - exact(start)) / exact(delta)).ReadInt();
    return (Iota(op, Max(count, 0), DataType::kDouble) * exact(delta) + exact(start)).As(dtype);
  }
  const Expr first = start.ReadInt();
  const Expr step = delta.ReadInt();
  op.Require(NotEqual(step, 0), "its step is 0");
  const Array index = Iota(op, Max(CeilDiv(limit.ReadInt() - first, step), 0));
  return (first == 0 && step == 1 ? index : index * step + first).As(dtype);
}

// The column less the row, for a matrix like the last two axes of x.
Array Diagonals(Array x) { return Iota(x.op(), x.dim(-1)) - Iota(x.op(), x.dim(-2)).Unsqueeze(1); }

Array EyeLike(Expansion& op, Array x) {
  op.RequireRank(0, 2);
  return Equals(Diagonals(x), Int(op, "k")).As(DataTypeOr(op, "dtype", x.dtype()));
}

Array Trilu(Expansion& op, Array x, Array k) {
  const Array edge = Scalar(op, DataType::kInt64, k ? ArrayLike(k.Scalar()) : 0);
  const Array column = Iota(op, x.dim(-1));
  const Array diagonal = (Iota(op, x.dim(-2)) + Clamp(edge, -x.dim(-2), x.dim(-1))).Unsqueeze(1);
  return Where(Flag(op, "upper") ? column >= diagonal : column <= diagonal, x, 0);
}

Array OneHot(Expansion& op, Array indices, Array depth, Array values) {
  const Expr classes = depth.ReadInt();
  const Array given = indices.As(DataType::kInt64).Unsqueeze(Int(op, "axis"));
  const Array index = Where(given < 0, given + classes, given);
  const Array hot = Equals(index, Iota(op, classes).Along(Int(op, "axis"), index.rank()));
  return Where(hot, values.At(0, 1), values.At(0, 0));
}

Array GatherV2D(Expansion& op, Array x, Array indices) {
  return x.Gather(Int(op, "axis"), indices);
}

Array Compress(Expansion& op, Array x, Array condition) {
  op.RequireRank(1, 1);
  const std::optional<int64_t> axis = OptionalInt(op, "axis");
  return (axis ? x : x.Flatten()).Gather(axis.value_or(0), Apply("NonZero", {condition}).Flatten());
}

Array ReverseSequence(Expansion& op, Array x, Array lengths) {
  const int64_t time_axis = Int(op, "time_axis");
  const Array time = Iota(op, x.dim(time_axis)).Along(time_axis, x.rank());
  const Array length = lengths.As(DataType::kInt64).Along(Int(op, "batch_axis"), x.rank());
  return x.GatherElements(time_axis,
                          Where(time < length, length - 1 - time, time).BroadcastTo(x.dims()));
}

Array TensorScatter(Expansion& op, Array cache, Array update, Array starts) {
  const int64_t axis = Int(op, "axis");
  Array position = Iota(op, update.dim(axis)).Along(axis, update.rank());
  if (starts) position = position + starts.Along(0, update.rank());
  if (Choice(op, "mode", {"linear", "circular"}) == "circular")
    position = position % cache.dim(axis);
  return Apply("ScatterElements", {cache, position.BroadcastTo(update.dims()), update},
               {{"axis", axis}});
}

std::vector<OpDef> PositionOps() {
  return {
      {.name = "Fill",
       .doc = "A tensor of the given sizes that holds `value` everywhere.",
       .inputs = {"dims", "value"},
       .expand = Formula(Fill)},
      {.name = "Range",
       .doc = "start, start + delta and so on, up to but without `limit`.",
       .inputs = {"start", "limit", "delta"},
       .expand = Formula(Range)},
      {.name = "EyeLike",
       .doc = "A matrix of x's shape with ones on diagonal `k`.",
       .inputs = {"x"},
       .attrs = {AttrDef::Optional("dtype", AttrType::kDataType), {"k", 0}},
       .expand = Formula(EyeLike)},
      {.name = "Trilu",
       .doc = "Keeps the upper or lower triangle from diagonal k on.",
       .inputs = {"x", "k?"},
       .attrs = {{"upper", 1}},
       .expand = Formula(Trilu)},
      {.name = "OneHot",
       .doc = "values[1] at each index along a new axis, and values[0] elsewhere.",
       .inputs = {"indices", "depth", "values"},
       .attrs = {{"axis", -1}},
       .expand = Formula(OneHot)},
      {.name = "GatherV2D",
       .doc = "GatherV2, with the axis as an attribute.",
       .inputs = {"x", "indices"},
       .attrs = {{"axis", AttrType::kInt}},
       .expand = Formula(GatherV2D)},
      {.name = "Compress",
       .doc = "The slices along `axis`, or the elements, for which the condition holds.",
       .inputs = {"x", "condition"},
       .attrs = {AttrDef::Optional("axis", AttrType::kInt)},
       .expand = Formula(Compress)},
      {.name = "ReverseSequence",
       .doc = "Reverses the first `sequence_lens` steps of each sequence.",
       .inputs = {"x", "sequence_lens"},
       .attrs = {{"batch_axis", 1}, {"time_axis", 0}},
       .expand = Formula(ReverseSequence)},
      {.name = "TensorScatter",
       .doc = "Writes the update into a cache, from each batch's own index on.",
       .inputs = {"past_cache", "update", "write_indices?"},
       .attrs = {{"axis", -2}, {"mode", "linear"}},
       .expand = Formula(TensorScatter)},
  };
}

const BuiltinOps kOps(PositionOps);

}  // namespace
}  // namespace ge::composite
