// Ops that cut tensors.
#include <algorithm>
#include <numeric>

#include "compiler/ops/formula.h"
#include "compiler/ops/settled_sizes.h"

namespace ge::composite {
namespace {

// Models write the extremes of int64 for "to the end"; this keeps sums with them from overflowing.
Expr Tamed(Expr index) {
  constexpr int64_t kFar = 2 * kSizeBounds.max;
  return index.is_constant() ? Expr(std::clamp(*index.constant(), -kFar, kFar)) : index;
}

// A bound that is absent is the end that the step starts from, or runs to.
Array SliceBetween(Array x, int64_t axis, std::optional<Expr> begin, std::optional<Expr> end,
                   Expr step) {
  x.op().Require(NotEqual(step, 0), "its step is 0");
  step = Tamed(step);
  const Expr size = x.dim(axis);
  const Expr back = Less(step, 0);
  const auto place = [&](Expr index, Expr least) {
    return Min(Select(Less(index, 0), Max(Min(index, 0) + size, least), index), size - back);
  };
  const Expr first = begin ? place(Tamed(*begin), 0) : Select(back, size - 1, 0);
  const Expr stop = end ? place(Tamed(*end), -back) : Select(back, -1, size);
  return x.Slice(axis, first, Max(CeilDiv(stop - first, step), 0), step);
}

bool HasBit(const Expansion& op, std::string_view mask, size_t bit) {
  return bit < 64 && ((static_cast<uint64_t>(Int(op, mask)) >> bit) & 1U) != 0;
}

struct SliceBounds {
  Dims begin;
  Dims end;
  Dims steps;
};

// `count` is 0 if no axes are listed. Lists whose lengths are all open are then continued to the
// rank, so that they take the whole of the remaining axes.
SliceBounds ReadBounds(Expansion& op, Array x, size_t strides_port, size_t count) {
  bool settled = count > 0;
  for (const size_t port : {size_t{1}, size_t{2}, strides_port}) {
    if (settled || !op.has(port) || HasOpenLength(op.input(port))) continue;
    count = *Product(op.dims(port)).constant();
    settled = true;
  }
  if (!settled) count = x.rank();
  const auto read = [&](size_t port, int64_t whole) {
    if (!op.has(port)) return Dims(count, whole);
    if (settled) return ReadList(op, port, count);
    const Array list = Array(op, op.input(port)).Flatten().As(DataType::kInt64);
    const Expr given = Product(op.dims(1));
    op.Require(And(Equal(list.dim(0), given), LessEqual(given, x.rank())),
               "its lists must have one length, of at most {}", {x.rank()});
    return list.Pad(0, 0, x.rank(), whole).Slice(0, 0, x.rank()).ReadInts();
  };
  return {read(1, 0), read(2, kSizeBounds.max), read(strides_port, 1)};
}

// TensorFlow's slice. `axes` is empty, or says which axis each entry of the lists is for.
Array SliceWithMasks(Expansion& op, Array x, size_t strides_port, const std::vector<size_t>& axes) {
  const auto [begin, end, steps] = ReadBounds(op, x, strides_port, axes.size());
  Ints shrunk;
  int64_t axis = 0;
  for (size_t i = 0; i < begin.size(); ++i, ++axis) {
    if (!axes.empty()) axis = static_cast<int64_t>(axes[i]);
    if (HasBit(op, "ellipsis_mask", i)) {
      axis = x.rank() - 1;
      for (size_t j = i + 1; j < begin.size(); ++j) axis -= HasBit(op, "new_axis_mask", j) ? 0 : 1;
    } else if (HasBit(op, "new_axis_mask", i)) {
      x = x.Unsqueeze(axis);
    } else if (HasBit(op, "shrink_axis_mask", i)) {
      x = x.Slice(axis, begin[i] + (Less(begin[i], 0) * x.dim(axis)), 1);
      shrunk.push_back(axis);
    } else {
      x = SliceBetween(x, axis,
                       HasBit(op, "begin_mask", i) ? std::nullopt : std::optional(begin[i]),
                       HasBit(op, "end_mask", i) ? std::nullopt : std::optional(end[i]), steps[i]);
    }
  }
  return x.Without(shrunk);
}

Array StridedSlice(Expansion& op, Array x) { return SliceWithMasks(op, x, 3, {}); }

Array StridedSliceV2(Expansion& op, Array x) {
  if (!op.has(3)) return SliceWithMasks(op, x, 4, {});
  RequireDefault(op, "ellipsis_mask");
  RequireDefault(op, "new_axis_mask");
  const Ints axes = op.ConstantInts(3);
  ReadList(op, 1, axes.size());
  return SliceWithMasks(op, x, 4, op.Axes(axes, x.rank()));
}

Array Slice(Expansion& op, Array x) {
  const Dims offsets = ReadList(op, 1, x.rank());
  const Dims sizes = ReadList(op, 2, x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr rest = x.dim(axis) - offsets[axis];
    x = x.Slice(axis, offsets[axis], Select(Equal(sizes[axis], -1), rest, sizes[axis]));
  }
  return x;
}

// One size may be -1, for what the others leave.
Arrays SplitInto(Array x, int64_t axis, const Dims& sizes) {
  Expr rest = x.dim(axis);
  for (const Expr size : sizes) rest = rest - Max(size, 0);
  Arrays parts;
  Expr start = 0;
  for (const Expr given : sizes) {
    const Expr size = Select(Equal(given, -1), rest, given);
    parts.push_back(x.Slice(axis, start, size));
    start = start + size;
  }
  x.op().Require(Equal(start, x.dim(axis)), "its parts add up to {}, but the axis has size {}",
                 {start, x.dim(axis)});
  return parts;
}

Arrays SplitEvenly(Array x, int64_t axis) {
  Expansion& op = x.op();
  const int64_t count = PositiveInt(op, "num_split");
  return SplitInto(x, axis, Dims(op.node().output_count(), ExactQuotient(op, x.dim(axis), count)));
}

Arrays Split(Expansion& op, Array /*split_dim*/, Array x) {
  return SplitEvenly(x, op.ConstantInt(0));
}

Arrays SplitD(Expansion& op, Array x) { return SplitEvenly(x, Int(op, "split_dim")); }

Arrays SplitV(Expansion& op, Array x) {
  return SplitInto(x, op.ConstantInt(2), ReadList(op, 1, op.node().output_count()));
}

Arrays SplitVD(Expansion& op, Array x) {
  return SplitInto(x, Int(op, "split_dim"), ToDims(op.attr<Ints>("size_splits")));
}

// The size of all parts but perhaps the last, unless `split` lists them.
std::optional<Expr> ChunkSize(Array split) {
  if (!split) return 1;
  if (split.rank() > 0) return std::nullopt;
  const Expr size = split.ReadInt();
  split.op().Require(Less(0, size), "its parts cannot have the size {}", {size});
  return Max(size, 1);
}

Array SplitEnds(Expansion& op, Array x, Array split) {
  const Expr size = x.dim(Int(op, "axis"));
  if (const std::optional<Expr> chunk = ChunkSize(split))
    return Minimum((Iota(op, CeilDiv(size, *chunk)) + 1) * *chunk, size);
  op.RequireRank(1, 1);
  const Array sizes = split.As(DataType::kInt64);
  const Expr total = sizes.Sum({0}).ReadInt();
  op.Require(Equal(total, size), "its parts add up to {}, but the axis has size {}", {total, size});
  op.Require(Equal(Abs(sizes).Sum({0}).ReadInt(), total), "one of its parts has a negative size");
  return Apply("CumSum", {sizes, 0});
}

Array SplitPart(Expansion& op, Array x, Array ends, Array position, Array split) {
  op.RequireRank(1, 1);
  const int64_t axis = Int(op, "axis");
  const Expr given = position.ReadInt();
  const Expr place = given + (Less(given, 0) * ends.count());
  op.Require(And(LessEqual(0, place), Less(place, ends.count())),
             "a sequence of {} has no position {}", {ends.count(), given});
  if (const std::optional<Expr> chunk = ChunkSize(split)) {
    // ONNX's text ignores `keepdims` beside a `split`, but PyTorch writes unbind with both.
    if (!Flag(op, "keep_dims") && chunk->constant().value_or(1) == 1) {
      op.Require(Equal(*chunk, 1), "its parts lose their axis, so cannot have the size {}",
                 {*chunk});
      return x.At(axis, place);
    }
    const bool even = FloorMod(x.dim(axis), *chunk) == 0;
    const Expr start = place * *chunk;
    return x.Slice(axis, start, even ? *chunk : Min(*chunk, x.dim(axis) - start));
  }
  const Expr size = split.At(0, place).ReadInt();
  return x.Slice(axis, ends.At(0, place).ReadInt() - size, size);
}

std::vector<OpDef> SlicingOps() {
  const std::vector<AttrDef> masks = {{"begin_mask", 0},
                                      {"end_mask", 0},
                                      {"ellipsis_mask", 0},
                                      {"new_axis_mask", 0},
                                      {"shrink_axis_mask", 0}};
  const AttrDef num_split = {"num_split", AttrType::kInt};
  const AttrDef split_dim = {"split_dim", AttrType::kInt};
  return {
      {.name = "Slice",
       .doc = "`size` elements from `offsets` on; a size of -1 takes the rest.",
       .inputs = {"x", "offsets", "size"},
       .expand = Formula(Slice)},
      {.name = "StridedSlice",
       .doc = "x[begin:end:strides], with TensorFlow's masks.",
       .inputs = {"x", "begin", "end", "strides"},
       .attrs = masks,
       .expand = Formula(StridedSlice)},
      {.name = "StridedSliceV2",
       .doc = "StridedSlice on the given axes.",
       .inputs = {"x", "begin", "end", "axes?", "strides?"},
       .attrs = masks,
       .expand = Formula(StridedSliceV2)},
      {.name = "Split",
       .doc = "Cuts x into equal parts.",
       .inputs = {"split_dim", "x"},
       .outputs = {"y*"},
       .attrs = {num_split},
       .expand = Formula(Split)},
      {.name = "SplitD",
       .doc = "Split, with the axis as an attribute.",
       .inputs = {"x"},
       .outputs = {"y*"},
       .attrs = {split_dim, num_split},
       .expand = Formula(SplitD)},
      {.name = "SplitV",
       .doc = "Cuts x into parts of the given sizes; -1 takes what is left.",
       .inputs = {"x", "size_splits", "split_dim"},
       .outputs = {"y*"},
       .attrs = {num_split},
       .expand = Formula(SplitV)},
      {.name = "SplitVD",
       .doc = "SplitV, with the sizes and the axis as attributes.",
       .inputs = {"x"},
       .outputs = {"y*"},
       .attrs = {{"size_splits", AttrType::kInts}, split_dim, num_split},
       .expand = Formula(SplitVD)},
      {.name = "SplitEnds",
       .doc = "Where each part of x ends. `split` lists their sizes, or is one for all, or is 1.",
       .inputs = {"x", "split?"},
       .attrs = {{"axis", 0}},
       .expand = Formula(SplitEnds)},
      {.name = "SplitPart",
       .doc = "One of the parts of SplitEnds. Without `keep_dims`, equal parts of 1 lose the axis.",
       .inputs = {"x", "ends", "position", "split?"},
       .attrs = {{"axis", 0}, {"keep_dims", true}},
       .expand = Formula(SplitPart)},
  };
}

const BuiltinOps kOps(SlicingOps);

}  // namespace
}  // namespace ge::composite
