// A graph's inputs, constants and outputs, and the ops that turn sizes into tensors and back.
#include <algorithm>

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

void InferConst(Inference& op) {
  const auto& value = op.attr<Tensor>("value");
  op.SetOutput(0, value.dtype(), ToDims(value.shape()));
}

void InferIdentity(Inference& op) {
  op.SetOutput(0, op.dtype(0), op.input(0)->type().dims, op.input(0)->elements());
}

void InferShape(Inference& op) {
  const Dims& dims = op.dims(0);
  const auto rank = static_cast<int64_t>(dims.size());
  const auto bound = [&](const char* key) {
    const int64_t axis = op.attr<int64_t>(key);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start");
  const int64_t end = std::max(start, bound("end"));
  const Dims sizes(dims.begin() + start, dims.begin() + end);
  const auto dtype = op.attr<DataType>("dtype");
  if (dtype != DataType::kInt32 && dtype != DataType::kInt64) {
    op.Fail(rt2::Code::kShapeMismatch, "its dtype must be int32 or int64, not {}", Name(dtype));
  }
  for (const Expr size : dtype == DataType::kInt32 ? sizes : Dims()) {
    op.Require(LessEqual(size, INT32_MAX), "the size {} does not fit int32", {size});
  }
  op.SetOutput(0, dtype, Dims{end - start}, sizes);
}

void InferShapeValue(Inference& op) {
  op.SetOutput(0, op.attr<DataType>("dtype"), ToDims(op.attr<Ints>("shape")),
               op.attr<Dims>("values"));
}

void InferReadInts(Inference& op) { op.SetOutput(0, op.dtype(0), op.dims(0), op.ReadInts(0)); }

void InferBitCast(Inference& op) {
  const auto to = op.attr<DataType>("to");
  if (SizeOf(to) != SizeOf(op.dtype(0))) {
    op.Fail(rt2::Code::kShapeMismatch, "{} and {} differ in size", Name(op.dtype(0)), Name(to));
  }
  op.SetOutput(0, to, op.dims(0));
}

std::vector<OpDef> StructureOps() {
  return {
      {.name = "Data", .doc = "An input of the graph.", .attrs = {{"index", 0}}},
      {.name = "Const",
       .doc = "A constant.",
       .attrs = {{"value", AttrType::kTensor}},
       .infer = InferConst},
      {.name = "NetOutput",
       .doc = "Reads the outputs of the graph.",
       .inputs = {"x*"},
       .outputs = {},
       .attrs = {{"names", std::vector<std::string>()}},
       .has_side_effects = true,
       .infer = [](Inference&) {}},
      {.name = "Identity", .doc = "y = x", .inputs = {"x"}, .infer = InferIdentity},
      {.name = "BitCast",
       .doc = "The bits of x, read as another type of the same size.",
       .inputs = {"x"},
       .attrs = {{"to", AttrType::kDataType}},
       .infer = InferBitCast},
      {.name = "RandomBits",
       .doc = "A uint64 scalar that differs every time.",
       .has_side_effects = true,
       .internal = true,
       .infer = [](Inference& op) { op.SetOutput(0, DataType::kUint64, Dims()); }},
      {.name = "Shape",
       .doc = "The sizes of x's axes from `start` up to `end`.",
       .inputs = {"x"},
       .attrs = {{"dtype", DataType::kInt32}, {"start", 0}, {"end", INT64_MAX}},
       .infer = InferShape},
      {.name = "ShapeValue",
       .doc = "A tensor of expressions. The anchors come from the nodes that bind their symbols.",
       .inputs = {"anchors*"},
       .attrs = {{"values", AttrType::kExprs},
                 {"shape", AttrType::kInts},
                 {"dtype", DataType::kInt64}},
       .internal = true,
       .infer = InferShapeValue},
      {.name = "ReadInts",
       .doc = "y = x, with a symbol for each element.",
       .inputs = {"x"},
       .internal = true,
       .infer = InferReadInts},
  };
}

const BuiltinOps kOps(StructureOps);

}  // namespace
}  // namespace ge
