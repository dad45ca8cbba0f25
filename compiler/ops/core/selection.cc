// Ops that choose elements by their values. The size of most results depends on the data.
#include "compiler/ir/op_def.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/inference.h"
#include "compiler/ops/settled_sizes.h"

namespace ge {
namespace {

void InferNonZero(Inference& op) {
  op.SetOutput(0, DataType::kInt64, Dims{static_cast<int64_t>(op.rank(0)), op.NewSize()});
}

void InferTopK(Inference& op) {
  Dims dims = op.dims(0);
  Expr& size = dims[op.Axis(op.attr<int64_t>("dim"), dims.size())];
  const Dims k = op.ReadInts(1);
  if (k.size() != 1) op.Fail(rt2::Code::kShapeMismatch, "k must be one number, not {}", k.size());
  op.Require(LessEqual(k[0], size), "k is {}, but the axis has only {} elements", {k[0], size});
  size = k[0];
  op.SetOutput(0, op.dtype(0), dims);
  op.SetOutput(1, op.attr<DataType>("indices_dtype"), dims);
}

bool HasOpenK(const Node& node) { return composite::HasOpenLength(node.input(1)); }

std::vector<Value*> ExpandOpenK(Expansion& op) {
  Value* k = op.builder().Size(composite::ReadList(op, 1, 1)[0]);
  return op.builder().Add(
      {.type = "TopKV2", .inputs = {op.input(0), k}, .attrs = op.node().attrs()});
}

void InferUnique(Inference& op) {
  Dims dims = op.dims(0);
  Expr& size = dims[op.Axis(op.attr<int64_t>("axis"), dims.size())];
  const Expr distinct = op.NewSize();
  op.SetOutput(1, DataType::kInt64, Dims{distinct});
  op.SetOutput(2, DataType::kInt64, Dims{size});
  op.SetOutput(3, DataType::kInt64, Dims{distinct});
  size = distinct;
  op.SetOutput(0, op.dtype(0), dims);
}

bool IsFlatUnique(const Node& node) { return node.FindAttr("axis") == nullptr; }

std::vector<Value*> ExpandFlatUnique(Expansion& op) {
  Builder& b = op.builder();
  return b.Add({.type = "Unique",
                .inputs = {b.Reshape(op.input(0), {Product(op.dims(0))})},
                .attrs = {{"axis", 0}, {"sorted", op.attr<int64_t>("sorted")}}});
}

void InferNonMaxSuppression(Inference& op) {
  op.RequireRank(0, 3);
  op.RequireRank(1, 3);
  const Dims& boxes = op.dims(0);
  const Dims& scores = op.dims(1);
  op.Require(Equal(boxes[2], 4), "a box has 4 coordinates, not {}", {boxes[2]});
  op.Require(And(Equal(boxes[0], scores[0]), Equal(boxes[1], scores[2])),
             "it has {} batches of {} boxes, but scores for {} batches of {}",
             {boxes[0], boxes[1], scores[0], scores[2]});
  op.SetOutput(0, DataType::kInt64, Dims{op.NewSize(), 3});
}

std::vector<OpDef> SelectionOps() {
  return {
      {.name = "NonZero",
       .doc = "The coordinates of the elements that are not 0, one row for each axis.",
       .inputs = {"x"},
       .infer = InferNonZero},
      {.name = "TopKV2",
       .doc = "The k greatest or least elements along `dim`; of equal ones, the first.",
       .inputs = {"x", "k"},
       .outputs = {"values", "indices"},
       .attrs =
           {{"sorted", true}, {"dim", -1}, {"largest", true}, {"indices_dtype", DataType::kInt32}},
       .infer = InferTopK,
       .expand = ExpandOpenK,
       .expand_if = HasOpenK},
      {.name = "Unique",
       .doc = "The distinct slices along `axis`, or without it the distinct elements.",
       .inputs = {"x"},
       .outputs = {"y", "indices", "inverse_indices", "counts"},
       .attrs = {AttrDef::Optional("axis", AttrType::kInt), {"sorted", 1}},
       .infer = InferUnique,
       .expand = ExpandFlatUnique,
       .expand_if = IsFlatUnique},
      {.name = "NonMaxSuppression",
       .doc = "The (batch, class, box) of each box that no better box overlaps too much.",
       .inputs = {"boxes", "scores", "max_output_boxes_per_class?", "iou_threshold?",
                  "score_threshold?"},
       .outputs = {"selected_indices"},
       .attrs = {{"center_point_box", 0}},
       .infer = InferNonMaxSuppression},
  };
}

const BuiltinOps kOps(SelectionOps);

}  // namespace
}  // namespace ge
