// Matrix products, and the ops that normalise rows.
#include "compiler/ops/core/dense.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/op_def.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using rt2::Code;

// An operand as a batch of matrices: a vector becomes one row on the left, one column on the right.
Dims MatrixDims(const OpCall& op, size_t port, bool turned) {
  Dims dims = op.dims(port);
  if (dims.empty()) op.Fail(Code::kShapeMismatch, "x{} is a scalar; use Mul", port + 1);
  if (dims.size() == 1) return port == 0 ? Dims{1, dims[0]} : Dims{dims[0], 1};
  if (turned) std::swap(dims.back(), dims[dims.size() - 2]);
  return dims;
}

void InferMatMul(Inference& op) {
  if (op.has(3) || op.attr<int64_t>("offset_x") != 0) {
    op.Fail(Code::kUnsupported, "offset_w and offset_x are not supported; subtract them first");
  }
  op.SetOutput(0, op.SameType(0, 1),
               ProductDims(op, op.attr<bool>("adj_x1"), op.attr<bool>("adj_x2")));
}

bool IsDressedMatMul(const Node& node) {
  return node.input(0)->rank() < 2 || node.input(1)->rank() < 2 || node.input(2) != nullptr ||
         node.attr<bool>("adj_x1") || node.attr<bool>("adj_x2");
}

std::vector<Value*> ExpandDressedMatMul(Expansion& op) {
  Builder& b = op.builder();
  const Dims dims = ProductDims(op, op.attr<bool>("adj_x1"), op.attr<bool>("adj_x2"));
  const auto matrix = [&](size_t port) {
    if (op.rank(port) == 1) return b.Reshape(op.input(port), MatrixDims(op, port, false));
    Ints perm(op.rank(port));
    std::iota(perm.begin(), perm.end(), 0);
    if (op.attr<bool>(port == 0 ? "adj_x1" : "adj_x2"))
      std::swap(perm.back(), perm[perm.size() - 2]);
    return b.Transpose(op.input(port), perm);
  };
  Value* product = b.Op("BatchMatMulV2", {matrix(0), matrix(1), nullptr, op.node().input(3)},
                        {{"offset_x", op.attr<int64_t>("offset_x")}});
  product = b.Reshape(product, dims);
  return {op.has(2) ? b.Op("Add", {product, op.input(2)}) : product};
}

void RequireFloatRows(const Inference& op) {
  if (!IsFloat(op.dtype(0)) || op.rank(0) == 0) {
    op.Fail(Code::kShapeMismatch, "x must be floats of rank 1 or more, but it is {}",
            ToString(op.input(0)->type()));
  }
}

void InferSoftmax(Inference& op) {
  RequireFloatRows(op);
  op.SetOutput(0, op.dtype(0), op.dims(0));
}

bool IsAlongRows(const Node& softmax) {
  const auto& axes = softmax.attr<Ints>("axes");
  return axes == Ints{-1} || axes == Ints{std::ssize(softmax.input(0)->dims()) - 1};
}

bool IsDressedSoftmax(const Node& node) {
  return !IsAlongRows(node) || node.attr<bool>("half_to_float");
}

bool IsDressedLogSoftmax(const Node& node) {
  return !IsAlongRows(node) || node.input(0)->dtype() != DataType::kFloat;
}

composite::Array LogSoftmax(Expansion& op, composite::Array x) {
  const auto& axes = op.attr<Ints>("axes");
  const composite::Array shifted = x - x.Amax(axes);
  return shifted - Log(Exp(shifted).Sum(axes));
}

std::vector<Value*> ExpandDressedSoftmax(Expansion& op) {
  Builder& b = op.builder();
  const std::vector<size_t> axes = op.Axes(op.attr<Ints>("axes"), op.rank(0));
  Ints perm(op.rank(0));
  std::iota(perm.begin(), perm.end(), 0);
  std::ranges::stable_partition(perm,
                                [&](size_t axis) { return std::ranges::count(axes, axis) == 0; });
  Ints inverse(perm.size());
  for (size_t axis = 0; axis < perm.size(); ++axis)
    inverse[perm[axis]] = static_cast<int64_t>(axis);

  Value* x = op.attr<bool>("half_to_float") ? b.Cast(op.input(0), DataType::kFloat) : op.input(0);
  Value* turned = b.Transpose(x, perm);
  Dims rows = turned->dims();
  const Expr width = Product(std::span(rows).last(axes.size()));
  rows.resize(rows.size() - axes.size());
  rows.push_back(width);
  Value* y = b.Op("SoftmaxV2", {b.Reshape(turned, rows)});
  return {b.Transpose(b.Reshape(y, turned->dims()), inverse)};
}

void InferNormalize(Inference& op) {
  RequireFloatRows(op);
  for (const size_t port : {1, 2}) {
    if (!op.has(port)) continue;
    op.SameType(0, port);
    op.RequireRank(port, 1);
    op.Require(Equal(op.dims(port)[0], op.dims(0).back()),
               "it has {} weights for rows of {} elements", {op.dims(port)[0], op.dims(0).back()});
  }
  op.SetOutput(0, op.dtype(0), op.dims(0));
}

std::vector<OpDef> DenseOps() {
  return {
      {.name = "BatchMatMulV2",
       .doc =
           "y = x1 @ x2 + bias, as in NumPy; `adj_x1` and `adj_x2` swap the last two axes first.",
       .inputs = {"x1", "x2", "bias?", "offset_w?"},
       .attrs = {{"adj_x1", false}, {"adj_x2", false}, {"offset_x", 0}},
       .infer = InferMatMul,
       .expand = ExpandDressedMatMul,
       .expand_if = IsDressedMatMul},
      {.name = "MatMulInt16",
       .doc = "y = x1 @ x2 as int32, for int16 operands of rank 2 or more and an even depth.",
       .inputs = {"x1", "x2"},
       .internal = true,
       .infer =
           [](Inference& op) { op.SetOutput(0, DataType::kInt32, ProductDims(op, false, false)); }},
      {.name = "SoftmaxV2",
       .doc = "exp(x) divided by its sum over the axes.",
       .inputs = {"x"},
       .attrs = {{"axes", Ints{-1}}, {"half_to_float", false}},
       .infer = InferSoftmax,
       .expand = ExpandDressedSoftmax,
       .expand_if = IsDressedSoftmax},
      {.name = "LogSoftmaxV2",
       .doc = "The logarithm of the softmax over the axes.",
       .inputs = {"logits"},
       .outputs = {"logsoftmax"},
       .attrs = {{"axes", Ints{-1}}},
       .infer = InferSoftmax,
       .expand = composite::Wide(LogSoftmax),
       .expand_if = IsDressedLogSoftmax},
      {.name = "Normalize",
       .doc = "Over the last axis: with `center` a layer norm, without it an RMS norm.",
       .inputs = {"x", "scale?", "shift?"},
       .attrs = {{"epsilon", AttrType::kFloat}, {"center", AttrType::kBool}},
       .internal = true,
       .infer = InferNormalize},
  };
}

const BuiltinOps kOps(DenseOps);

}  // namespace

Dims ProductDims(OpCall& op, bool turn_left, bool turn_right) {
  const Dims left = MatrixDims(op, 0, turn_left);
  const Dims right = MatrixDims(op, 1, turn_right);
  const Expr rows = right[right.size() - 2];
  op.Require(Equal(left.back(), rows), "x1 has {} columns but x2 has {} rows", {left.back(), rows});
  Dims dims = op.Broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  if (op.rank(0) > 1) dims.push_back(left[left.size() - 2]);
  if (op.rank(1) > 1) dims.push_back(right.back());
  return dims;
}

}  // namespace ge
