// Ops that rearrange, repeat or join tensors.
#include <algorithm>

#include "compiler/ir/not_yet_known.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/settled_sizes.h"

namespace ge::composite {
namespace {

Array Flatten(Expansion& op, Array x) {
  const int64_t axis = Int(op, "axis") == x.rank() ? x.rank() : x.axis(Int(op, "axis"));
  return x.Reshape({Product(x.dims(0, axis)), Product(x.dims(axis, x.rank()))});
}

Array Squeezed(Array x, Ints axes) {
  Expansion& op = x.op();
  const bool all = axes.empty();
  for (int64_t axis = 0; all && axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) {
      axes.push_back(axis);
      continue;
    }
    // Lowering builds the readers once for each rank.
    if (Equal(x.dim(axis), 1) != 0)
      throw NotYetKnown(op.node().Label() +
                        ": it has no axes, so its rank depends on an open size");
  }
  for (const int64_t axis : axes) {
    op.Require(Equal(x.dim(axis), 1), "axis {} has size {}, not 1", {axis, x.dim(axis)});
  }
  return x.Without(axes);
}

Array Squeeze(Expansion& op, Array x) { return Squeezed(x, op.attr<Ints>("axis")); }

Array SqueezeV3(Expansion& op, Array x) {
  return Squeezed(x, op.has(1) ? op.ConstantInts(1) : Ints());
}

Array Unsqueezed(Array x, const Ints& axes) {
  std::vector<size_t> added = x.op().Axes(axes, x.rank() + axes.size());
  std::ranges::sort(added);
  Dims dims = x.dims();
  for (const size_t axis : added) dims.insert(dims.begin() + static_cast<int64_t>(axis), 1);
  return x.Reshape(dims);
}

Array Unsqueeze(Expansion& op, Array x) { return Unsqueezed(x, op.attr<Ints>("axes")); }

Array UnsqueezeV3(Expansion& op, Array x) { return Unsqueezed(x, op.ConstantInts(1)); }

Array TransposeD(Expansion& op, Array x) { return x.Transpose(op.attr<Ints>("perm")); }

Array MoveAxis(Expansion& op, Array x) {
  return x.MoveAxis(Int(op, "source"), Int(op, "destination"));
}

Array Size(Expansion& op, Array x) { return Scalar(op, DataType::kInt64, x.count()); }

Array ExpandBoth(Expansion& op, Array x) {
  Dims shape = op.ReadInts(1);
  for (Expr& size : shape) {
    op.Require(LessEqual(0, size), "the shape has the negative size {}", {size});
    size = Max(size, 0);
  }
  return x.BroadcastTo(op.Broadcast(x.dims(), shape));
}

Array Tile(Expansion& op, Array x) {
  const Dims multiples = HasOpenLength(op.input(1)) ? ReadList(op, 1, x.rank()) : op.ReadInts(1);
  while (x.rank() < std::ssize(multiples)) x = x.Unsqueeze(0);
  for (int64_t axis = -1; axis >= -std::ssize(multiples); --axis) {
    const Expr times = multiples.end()[axis];
    if (times == 1) continue;
    const int64_t at = x.axis(axis);
    x = x.Unsqueeze(at).RepeatEach(at, times).MergeAxes(at, at + 2);
  }
  return x;
}

bool IsDepthFirst(const Expansion& op) { return Choice(op, "mode", {"DCR", "CRD"}) == "DCR"; }

Array DepthToSpace(Expansion& op, Array x) {
  op.RequireRank(0, 4);
  const Expr block = PositiveInt(op, "blocksize");
  const Expr channels = ExactQuotient(op, x.dim(1), block * block);
  const Array blocks = IsDepthFirst(op) ? x.SplitAxis(1, {block, block, channels}).MoveAxis(3, 1)
                                        : x.SplitAxis(1, {channels, block, block});
  return blocks.Transpose({0, 1, 4, 2, 5, 3})
      .Reshape({x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Array SpaceToDepth(Expansion& op, Array x) {
  op.RequireRank(0, 4);
  const Expr block = PositiveInt(op, "blocksize");
  const Array blocks = x.Reshape({x.dim(0), x.dim(1), ExactQuotient(op, x.dim(2), block), block,
                                  ExactQuotient(op, x.dim(3), block), block});
  return blocks.Transpose(IsDepthFirst(op) ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4})
      .MergeAxes(1, 4);
}

Array ConcatAxisFirst(Expansion& op) {
  return Concat(InputsBetween(op, 1, op.input_count()), op.ConstantInt(0));
}

Array ConcatAxisLast(Expansion& op) {
  const size_t last = op.input_count() - 1;
  return Concat(InputsBetween(op, 0, last), op.ConstantInt(last));
}

Array ConcatV2D(Expansion& op) {
  return Concat(InputsBetween(op, 0, op.input_count()), Int(op, "concat_dim"));
}

Array Pack(Expansion& op) { return Stack(InputsBetween(op, 0, op.input_count()), Int(op, "axis")); }

std::vector<OpDef> ReshapingOps() {
  const std::vector<AttrDef> blocks = {{"blocksize", AttrType::kInt}, {"mode", "DCR"}};
  return {
      {.name = "Flatten",
       .doc = "x as a matrix whose rows are the axes before `axis`.",
       .inputs = {"x"},
       .attrs = {{"axis", 1}},
       .expand = Formula(Flatten)},
      {.name = "Squeeze",
       .doc = "Drops the listed axes, or with no list all of size 1.",
       .inputs = {"x"},
       .attrs = {{"axis", Ints()}},
       .expand = Formula(Squeeze)},
      {.name = "SqueezeV3",
       .doc = "Squeeze, with the axes as an input.",
       .inputs = {"x", "axes?"},
       .expand = Formula(SqueezeV3)},
      {.name = "Unsqueeze",
       .doc = "Adds axes of size 1, at these places in the result.",
       .inputs = {"x"},
       .attrs = {{"axes", Ints()}},
       .expand = Formula(Unsqueeze)},
      {.name = "UnsqueezeV3",
       .doc = "Unsqueeze, with the axes as an input.",
       .inputs = {"x", "axes"},
       .expand = Formula(UnsqueezeV3)},
      {.name = "TransposeD",
       .doc = "Transpose, with `perm` as an attribute.",
       .inputs = {"x"},
       .attrs = {{"perm", AttrType::kInts}},
       .expand = Formula(TransposeD)},
      {.name = "MoveAxis",
       .doc = "Moves one axis, and keeps the others in order.",
       .inputs = {"x"},
       .attrs = {{"source", AttrType::kInt}, {"destination", AttrType::kInt}},
       .expand = Formula(MoveAxis)},
      {.name = "Size",
       .doc = "The number of elements, as int64.",
       .inputs = {"x"},
       .expand = Formula(Size)},
      {.name = "Expand",
       .doc = "Broadcasts x and the shape against each other.",
       .inputs = {"x", "shape"},
       .expand = Formula(ExpandBoth)},
      {.name = "Tile",
       .doc = "Repeats x along each axis.",
       .inputs = {"x", "multiples"},
       .expand = Formula(Tile)},
      {.name = "DepthToSpace",
       .doc = "Turns channels into blocks of pixels.",
       .inputs = {"x"},
       .attrs = blocks,
       .expand = Formula(DepthToSpace)},
      {.name = "SpaceToDepth",
       .doc = "Turns blocks of pixels into channels.",
       .inputs = {"x"},
       .attrs = blocks,
       .expand = Formula(SpaceToDepth)},
      {.name = "Concat",
       .doc = "ConcatD, with the axis as the first input.",
       .inputs = {"concat_dim", "x*"},
       .attrs = {{"N", 1}},
       .expand = Formula(ConcatAxisFirst)},
      {.name = "ConcatV2",
       .doc = "ConcatD, with the axis as the last input.",
       .inputs = {"x*", "concat_dim"},
       .attrs = {{"N", 1}},
       .expand = Formula(ConcatAxisLast)},
      {.name = "ConcatV2D",
       .doc = "The same as ConcatD.",
       .inputs = {"x*"},
       .attrs = {{"concat_dim", AttrType::kInt}, {"N", 1}},
       .expand = Formula(ConcatV2D)},
      {.name = "Pack",
       .doc = "Stacks the inputs along a new axis.",
       .inputs = {"x*"},
       .attrs = {{"axis", 0}, {"N", 1}},
       .expand = Formula(Pack)},
  };
}

const BuiltinOps kOps(ReshapingOps);

}  // namespace
}  // namespace ge::composite
