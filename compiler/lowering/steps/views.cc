// Ops that rearrange elements. They cost a step only where strides cannot say what they do.
#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/lowering/graph_emitter.h"
#include "compiler/lowering/op_lowering.h"

namespace ge {
namespace {

// The emitter has read the elements.
void LowerReadInts(OpLowering& op) { op.SetOutput(0, op.Input(0)); }

void LowerReshape(OpLowering& op) {
  const View x = op.Input(0);
  if (std::optional<View> view = x.Reshaped(op.node().output()->dims())) {
    op.SetOutput(0, *std::move(view));
  } else {
    op.Copy({x}, {*op.Output(0).Reshaped(x.dims)});
  }
}

void LowerBitCast(OpLowering& op) {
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

void LowerConcat(OpLowering& op) {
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
    {"BitCast", LowerBitCast},
    {"Transpose", LowerTranspose},
    {"BroadcastTo", LowerBroadcastTo},
    {"Window", LowerWindow},
    {"ConcatD", LowerConcat},
});

}  // namespace
}  // namespace ge
