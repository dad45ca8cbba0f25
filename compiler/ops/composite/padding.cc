// Ops that add borders. A negative amount crops.
#include "compiler/ops/composite/interpolation.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/settled_sizes.h"

namespace ge::composite {
namespace {

Array PadAxis(Array x, int64_t axis, Expr before, Expr after, Array value) {
  Expansion& op = x.op();
  const std::string_view mode =
      Choice(op, "mode", {"constant", "reflect", "edge", "wrap", "circular", "symmetric"});
  if (mode == "constant") {
    return x.Pad(axis, before, after, value && value.count() != 0 ? value.Scalar() : x.Like(0));
  }
  x = x.Pad(axis, Min(before, 0), Min(after, 0), 0);
  const Expr added = Max(before, 0) + Max(after, 0);
  if (added == 0) return x;
  const Array position = Iota(op, x.dim(axis) + added) - Max(before, 0);
  return x.Gather(axis, SourceOf(position, x.dim(axis), mode == "circular" ? "wrap" : mode));
}

// The amounts are in pairs for each axis, or else all those before and then all those after.
Array PadAxes(Array x, const Ints& axes, bool in_pairs, Array value) {
  Expansion& op = x.op();
  const size_t count = axes.size();
  const Dims pads = ReadList(op, 1, 2 * count);
  for (size_t i = count; i-- > 0;) {
    x = PadAxis(x, axes[i], pads[in_pairs ? 2 * i : i], pads[in_pairs ? (2 * i) + 1 : count + i],
                value);
  }
  return x;
}

Array PadV3(Expansion& op, Array x, Array /*paddings*/, Array value) {
  return PadAxes(x, AxesBetween(0, x.rank()), Flag(op, "paddings_contiguous"), value);
}

Array Pad(Expansion& op, Array x, Array /*pads*/, Array value) {
  return PadAxes(x, op.has(3) ? op.ConstantInts(3) : AxesBetween(0, x.rank()), false, value);
}

Array CenterCropPad(Expansion& op, Array x) {
  const Ints axes =
      op.attr<Ints>("axes").empty() ? AxesBetween(0, x.rank()) : op.attr<Ints>("axes");
  const Dims shape = ReadList(op, 1, axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr change = shape[i] - x.dim(axes[i]);
    const Expr before = TruncDiv(change, 2);
    x = x.Pad(axes[i], before, change - before, 0);
  }
  return x;
}

std::vector<OpDef> PaddingOps() {
  return {
      {.name = "PadV3",
       .doc = "Pads with a constant, or in the mode reflect, symmetric, edge or wrap.",
       .inputs = {"x", "paddings", "constant_values?"},
       .attrs = {{"mode", "constant"}, {"paddings_contiguous", true}},
       .expand = Formula(PadV3)},
      {.name = "Pad",
       .doc = "PadV3 on the given axes, with the amounts in ONNX's order.",
       .inputs = {"x", "pads", "constant_value?", "axes?"},
       .attrs = {{"mode", "constant"}},
       .expand = Formula(Pad)},
      {.name = "CenterCropPad",
       .doc = "Crops or pads with zeros, evenly on both sides, to the shape.",
       .inputs = {"x", "shape"},
       .attrs = {{"axes", Ints()}},
       .expand = Formula(CenterCropPad)},
  };
}

const BuiltinOps kOps(PaddingOps);

}  // namespace
}  // namespace ge::composite
