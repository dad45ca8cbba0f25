// Convolution and pooling over any number of spatial axes, with ONNX's attributes.
#include "compiler/ops/core/window.h"

#include <algorithm>

#include "compiler/ir/not_yet_known.h"
#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

// A convolution, fused or not, has a filter.
bool IsPool(const Node& node) { return node.input(1) == nullptr; }

Ints KernelShape(const Node& node, size_t count) {
  if (IsPool(node)) return PerAxis(node, "kernel_shape", count, 1);
  const std::optional<Ints> shape = Constants(std::span(node.input(1)->dims()).subspan(2));
  if (!shape) throw NotYetKnown(node.Label() + ": the spatial sizes of its filter must be fixed");
  return *shape;
}

void Slide(const Node& node, WindowAxis& axis) {
  const auto& auto_pad = node.attr<std::string>("auto_pad");
  const Expr extent = (Expr(axis.kernel - 1) * axis.dilation) + 1;
  if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
    axis.output = CeilDiv(axis.input, axis.stride);
    const Expr total = Max(((axis.output - 1) * axis.stride) + extent - axis.input, 0);
    axis.pad_before = auto_pad == "SAME_UPPER" ? FloorDiv(total, 2) : CeilDiv(total, 2);
    axis.pad_after = total - axis.pad_before;
    return;
  }
  if (auto_pad == "VALID") {
    axis.pad_before = axis.pad_after = 0;
  } else if (auto_pad != "NOTSET") {
    throw Error(Code::kUnsupported,
                "{}: auto_pad '{}' is none of NOTSET, SAME_UPPER, SAME_LOWER and VALID",
                node.Label(), auto_pad);
  }
  const Expr room = axis.input + axis.pad_before + axis.pad_after - extent;
  axis.output = FloorDiv(room, axis.stride) + 1;
  if (!IsPool(node)) return;
  if (auto_pad == "NOTSET" && node.attr<int64_t>("ceil_mode") != 0) {
    // A last window that would start in the padding is left out.
    const Expr last = CeilDiv(room, axis.stride);
    axis.output = last + Less(last * axis.stride, axis.input + axis.pad_before);
  } else if (axis.stride > 1 && !Provably(LessEqual(0, room))) {
    // ONNX Runtime divides towards zero, and so finds a window that overhangs by under a stride.
    axis.output = Max(axis.output, And(Less(-axis.stride, room), Less(0, axis.input)));
  }
}

Dims ResultDims(Inference& op, Expr channels) {
  Dims dims = {op.dims(0)[0], channels};
  for (const WindowAxis& axis : WindowGeometry(op.node())) {
    op.Require(Or(Less(0, axis.output), Equal(axis.input, 0)),
               "a spatial size of {} is too small for a window of {}",
               {axis.input, (Expr(axis.kernel - 1) * axis.dilation) + 1});
    dims.push_back(Max(axis.output, 0));
  }
  return dims;
}

void RequireImage(const Inference& op) {
  if (op.rank(0) < 3) {
    op.Fail(Code::kShapeMismatch, "x needs a batch, channels and a spatial axis, but it is {}",
            ToString(op.input(0)->type()));
  }
}

void InferConv(Inference& op) {
  RequireImage(op);
  op.RequireRank(1, op.rank(0));
  const Dims& filter = op.dims(1);
  const int64_t groups = op.attr<int64_t>("group");
  if (groups < 1) op.Fail(Code::kShapeMismatch, "it needs at least one group, not {}", groups);
  op.Require(Equal(op.dims(0)[1], filter[1] * groups),
             "x has {} channels, but the filter takes {} in each of {} groups",
             {op.dims(0)[1], filter[1], groups});
  op.Require(Equal(FloorMod(filter[0], groups), 0), "{} filters do not divide into {} groups",
             {filter[0], groups});
  if (op.has(2)) {
    op.SameType(0, 2);
    op.RequireRank(2, 1);
    op.Require(Equal(op.dims(2)[0], filter[0]), "it has {} biases for {} filters",
               {op.dims(2)[0], filter[0]});
  }
  op.SetOutput(0, op.SameType(0, 1), ResultDims(op, filter[0]));
}

void InferPool(Inference& op) {
  RequireImage(op);
  op.SetOutput(0, op.dtype(0), ResultDims(op, op.dims(0)[1]));
}

std::vector<OpDef> WindowOps() {
  return {
      {.name = "Conv",
       .doc = "Convolution over any number of spatial axes, channels first.",
       .inputs = {"x", "filter", "bias?"},
       .attrs = WindowAttrs({{"group", 1}}),
       .infer = InferConv},
      {.name = "MaxPool",
       .doc = "The greatest element of each window; padding never counts.",
       .inputs = {"x"},
       .attrs = WindowAttrs({{"kernel_shape", AttrType::kInts}, {"ceil_mode", 0}}),
       .infer = InferPool},
      {.name = "AveragePool",
       .doc = "The mean of each window.",
       .inputs = {"x"},
       .attrs = WindowAttrs(
           {{"kernel_shape", AttrType::kInts}, {"ceil_mode", 0}, {"count_include_pad", 0}}),
       .infer = InferPool},
  };
}

const BuiltinOps kOps(WindowOps);

}  // namespace

Ints PerAxis(const Node& node, const char* key, size_t count, int64_t least) {
  const auto& given = node.attr<Ints>(key);
  if (given.empty()) return Ints(count, least);
  if (given.size() != count || *std::ranges::min_element(given) < least) {
    throw Error(Code::kShapeMismatch, "{}: `{}` must be {} numbers of at least {}, not [{}]",
                node.Label(), key, count, least, rt2::Join(given));
  }
  return given;
}

std::vector<AttrDef> WindowAttrs(std::vector<AttrDef> attrs) {
  attrs.insert(
      attrs.end(),
      {{"strides", Ints()}, {"dilations", Ints()}, {"pads", Ints()}, {"auto_pad", "NOTSET"}});
  return attrs;
}

std::vector<WindowAxis> WindowGeometry(const Node& node) {
  const std::span<const Expr> sizes = std::span(node.input(0)->dims()).subspan(2);
  const size_t count = sizes.size();
  const Ints kernel = KernelShape(node, count);
  const Ints strides = PerAxis(node, "strides", count, 1);
  const Ints dilations = PerAxis(node, "dilations", count, 1);
  const Ints pads = PerAxis(node, "pads", 2 * count, 0);
  std::vector<WindowAxis> axes;
  for (size_t i = 0; i < count; ++i) {
    axes.push_back({sizes[i], 0, pads[i], pads[count + i], kernel[i], strides[i], dilations[i]});
    Slide(node, axes.back());
  }
  return axes;
}

}  // namespace ge
