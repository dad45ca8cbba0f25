// Ops that rearrange elements. They cost a step only where strides cannot say what they do.
#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/emit/op_lowering.h"

namespace ge {
namespace {

// The emitter has read the elements.
void LowerReadInts(OpLowering& op) { op.SetOutput(0, op.Input(0)); }

// Whether the axes of x that become the channels of an image lie inside those of its pixels, as
// after a channel shuffle between convolutions.
bool HasChannelsInside(const View& x, const Dims& image) {
  if (image.size() < 4 || x.rank() <= image.size() || x.dims[0] != image[0]) return false;
  Expr channels = 1;
  int64_t widest_stride = 0;
  size_t axis = 1;
  for (; axis < x.rank() && channels != image[1]; ++axis) {
    channels = channels * x.dims[axis];
    if (x.dims[axis] != 1) widest_stride = std::max(widest_stride, Estimate(x.strides[axis]));
  }
  int64_t outside = 0;
  for (; axis < x.rank(); ++axis)
    outside += x.dims[axis] != 1 && Estimate(x.strides[axis]) > widest_stride ? 1 : 0;
  return widest_stride > 0 && outside >= 2;
}

// For a Reshape that has to copy x.
View ReshapedOutput(OpLowering& op, const View& x) {
  const Dims& dims = op.node().output()->dims();
  if (!HasChannelsInside(x, dims)) return op.Output(0);
  const AxisOrder order = ChannelsLast(dims.size());
  const auto takes_x = [&](const View& y) { return y.Reshaped(x.dims).has_value(); };
  return takes_x(View::Dense(0, x.dtype, dims, order)) ? op.Output(0, order, takes_x)
                                                       : op.Output(0);
}

void LowerReshape(OpLowering& op) {
  const View x = op.Input(0);
  if (std::optional<View> view = x.Reshaped(op.node().output()->dims())) {
    op.SetOutput(0, *std::move(view));
  } else {
    op.Copy({x}, {*ReshapedOutput(op, x).Reshaped(x.dims)});
  }
}

void LowerCopy(OpLowering& op) {
  const View x = op.Input(0);
  View y = op.Output(0, x.Order());
  y.dtype = x.dtype;
  op.Copy({x}, {y});
}

void LowerTranspose(OpLowering& op) {
  const View x = op.Input(0);
  op.SetOutput(0, x.Transposed(AxesIn(*op.node().input(1), x.rank())));
}

void LowerBroadcastTo(OpLowering& op) {
  op.SetOutput(0, op.Input(0).BroadcastTo(op.node().output()->dims()));
}

void LowerWindow(OpLowering& op) {
  const Dims starts = *op.node().input(1)->elements();
  const Dims steps = *op.node().input(3)->elements();
  View view = op.Input(0);
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    view = view.Sliced(axis, starts[axis], op.node().output()->dims()[axis], steps[axis]);
  }
  op.SetOutput(0, view);
}

void LowerDiagonals(OpLowering& op) {
  const View x = op.Input(0);
  const size_t axis = x.rank() - 1;
  const Dims& dims = op.node().output()->dims();
  op.SetOutput(
      0, x.Sliced(axis, dims[axis], dims[axis + 1]).WithAxis(axis, dims[axis], -x.strides[axis]));
}

// Lets the variable that holds the first part grow, and copies only the others.
bool AppendInPlace(OpLowering& op) {
  const Node& node = op.node();
  GraphEmitter& emitter = op.emitter();
  if (!emitter.placement().IsUpdate(node)) return false;
  const View first = op.Input(0);
  if (!emitter.owned().StartsVariable(first) || !emitter.TakeOver(node, 0)) return false;
  const View whole = View::Dense(first.buffer, first.dtype, node.output()->dims());
  // It must not shrink under the earlier steps of this segment.
  Expr& bytes = *emitter.owned().Find(whole.buffer)->reserved_bytes;
  bytes = Max(bytes, whole.ByteCount());
  emitter.plan().Reserve(whole.buffer, bytes, true);
  std::vector<View> parts;
  for (const Value* part : node.inputs().subspan(1)) parts.push_back(op.ViewOf(*part));
  const std::vector<View> places = PartsOfConcat(node, whole);
  op.Copy(parts, {places.begin() + 1, places.end()});
  op.SetOutput(0, whole);
  return true;
}

void LowerOverlappingWindows(OpLowering& op) {
  const View x = op.Input(0);
  const size_t axis = AxisFromStart(op.node().attr<int64_t>("axis"), x.rank());
  const Dims& dims = op.node().output()->dims();
  op.SetOutput(0,
               x.Sliced(axis, 0, dims[axis]).WithAxis(axis + 1, dims[axis + 1], x.strides[axis]));
}

void LowerContiguous(OpLowering& op) { op.SetOutput(0, op.DenseInput(0)); }

void LowerConcat(OpLowering& op) {
  if (AppendInPlace(op)) return;
  std::vector<View> parts;
  for (const Value* part : op.node().inputs()) parts.push_back(op.ViewOf(*part));
  const auto largest = std::ranges::max_element(
      parts, {}, [](const View& part) { return Estimate(Product(part.dims)); });
  const Placement::ConcatMemory& memory =
      op.emitter().placement().OfConcat(op.node(), largest->Order());
  op.Copy(parts, memory.parts);
  op.SetOutput(0, memory.whole);
}

const OpLowerings kLowerings({
    {"ReadInts", LowerReadInts},
    {"Reshape", LowerReshape},
    {"BitCast", LowerCopy},
    {"Copy", LowerCopy},
    {"Transpose", LowerTranspose},
    {"BroadcastTo", LowerBroadcastTo},
    {"Window", LowerWindow},
    {"Diagonals", LowerDiagonals},
    {"OverlappingWindows", LowerOverlappingWindows},
    {"Contiguous", LowerContiguous},
    {"ConcatD", LowerConcat},
});

}  // namespace
}  // namespace ge
