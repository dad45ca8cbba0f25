// Ops that make, cut and rearrange tensors.
#include <string>

#include "compiler/onnx/import/rule.h"

namespace ge::onnx {
namespace {

using rt2::Code;

Tensor TakeConstant(NodeImport& n) {
  for (const char* key : {"value", "sparse_value"}) {
    if (n.Has(key)) return n.Take<Tensor>(key);
  }
  if (n.Has("value_int"))
    return Tensor::FromInts(DataType::kInt64, {}, Ints{n.Take<int64_t>("value_int")});
  if (n.Has("value_float"))
    return Tensor::FromFloats(DataType::kFloat, {}, std::vector{n.Take<double>("value_float")});
  if (n.Has("value_ints")) {
    const auto values = n.Take<Ints>("value_ints");
    return Tensor::FromInts(DataType::kInt64, {std::ssize(values)}, values);
  }
  if (n.Has("value_floats")) {
    const auto values = n.Take<std::vector<double>>("value_floats");
    return Tensor::FromFloats(DataType::kFloat, {std::ssize(values)}, values);
  }
  n.Fail(Code::kUnsupported, "it must hold numbers; strings are not supported");
}

void Constant(NodeImport& n) { n.Emit("Const", {}, {{"value", TakeConstant(n)}}); }

void ConstantOfShape(NodeImport& n) {
  n.Emit(n.target(),
         {n.input(0), n.Has("value") ? n.Const(n.Take<Tensor>("value")) : n.FloatScalar(0)});
}

void Identity(NodeImport& n) {
  if (n.binding(0).tensor == nullptr) return n.SetResult(0, n.binding(0));
  n.Emit("Identity", n.inputs());
}

void Shape(NodeImport& n) { n.Emit(n.target(), n.inputs(), {{"dtype", DataType::kInt64}}); }

void Range(NodeImport& n) {
  n.Ignore("stash_type");
  n.Emit(n.target(), n.inputs());
}

void Transpose(NodeImport& n) {
  Value* x = n.input(0);
  n.Emit(n.target(), {x, n.Has("perm") ? n.IntList(n.Take<Ints>("perm"), DataType::kInt32)
                                       : n.AxesOf(x, true, DataType::kInt32)});
}

// Constant axes become the attribute, whichever way the opset spells them.
void SqueezeOrUnsqueeze(NodeImport& n) {
  Value* given = n.optional(1);
  if (given != nullptr && given->constant() == nullptr)
    return n.Emit(n.target() + "V3", n.inputs());
  const Ints axes = ConstantInts(given).value_or(n.Take("axes", Ints()));
  n.Emit(n.target(), {n.input(0)}, {{n.target() == "Squeeze" ? "axis" : "axes", axes}});
}

void Concat(NodeImport& n) {
  const int64_t axis = n.opset() < 4 ? n.TakeInt("axis", 1) : n.Take<int64_t>("axis");
  if (n.input_count() == 1) return n.Emit("Identity", n.inputs());
  n.Emit(n.target(), n.inputs(),
         {{"concat_dim", axis}, {"N", static_cast<int64_t>(n.input_count())}});
}

// Equal parts, rounded up, and a last one for what is left.
Value* UnevenSizes(NodeImport& n, int64_t axis, int64_t count) {
  const std::optional<Dims>& dims = n.TypeOf(n.input(0)).dims;
  const int64_t rank = dims ? std::ssize(*dims) : 0;
  const int64_t at = axis < 0 ? axis + rank : axis;
  if (at >= 0 && at < rank && (*dims)[at].is_constant()) {
    const int64_t size = *(*dims)[at].constant();
    Ints sizes(count, (size + count - 1) / count);
    sizes.back() = size - (sizes[0] * (count - 1));
    return n.IntList(sizes);
  }
  Value* rounded_up = n.Helper("Add", {n.SizeOfAxis(n.input(0), axis), n.IntScalar(count - 1)});
  Values sizes(count - 1, n.Helper("RealDiv", {rounded_up, n.IntScalar(count)}));
  sizes.push_back(n.IntList({-1}));
  return n.Helper("ConcatD", sizes, {{"concat_dim", 0}, {"N", count}});
}

void Split(NodeImport& n) {
  const int64_t axis = n.TakeInt("axis", 0);
  const auto count = static_cast<int64_t>(n.output_count());
  Value* sizes = n.Has("split") ? n.IntList(n.Take<Ints>("split")) : n.optional(1);
  if (n.Has("num_outputs")) {
    if (n.Take<int64_t>("num_outputs") != count || count == 0) {
      n.Fail(Code::kCorruptModel, "its num_outputs is not the number of its outputs, {}", count);
    }
    if (sizes == nullptr) sizes = UnevenSizes(n, axis, count);
  }
  Value* split_dim = n.IntScalar(axis, DataType::kInt32);
  if (sizes == nullptr) return n.Emit("Split", {split_dim, n.input(0)}, {{"num_split", count}});
  n.Emit(n.target(), {n.input(0), sizes, split_dim}, {{"num_split", count}});
}

void Slice(NodeImport& n) {
  if (n.opset() >= 10) return n.Emit(n.target(), n.inputs());
  Value* starts = n.IntList(n.Take<Ints>("starts"));
  Value* ends = n.IntList(n.Take<Ints>("ends"));
  n.Emit(n.target(),
         {n.input(0), starts, ends, n.Has("axes") ? n.IntList(n.Take<Ints>("axes")) : nullptr});
}

void Pad(NodeImport& n) {
  if (n.optional(3) != nullptr) return n.Emit("Pad", n.inputs());
  Value* pads = n.opset() < 11 ? n.IntList(n.Take<Ints>("pads")) : n.input(1);
  Value* value = n.Has("value") ? n.FloatScalar(n.Take<double>("value")) : n.optional(2);
  n.Emit(n.target(), {n.input(0), pads, value}, {{"paddings_contiguous", false}});
}

void Gather(NodeImport& n) {
  n.Emit(n.target(), {n.input(0), n.input(1), n.IntScalar(n.TakeInt("axis", 0))});
}

void GatherElements(NodeImport& n) {
  n.Emit(n.target(), n.inputs(), {{"dim", n.TakeInt("axis", 0)}});
}

std::vector<Rule> TensorRules() {
  return {
      {"Constant", Constant},
      {"ConstantOfShape", ConstantOfShape},
      {"Identity", Identity},
      {"Shape", Shape},
      {"Range", Range},
      {"Transpose", Transpose},
      {"Squeeze", SqueezeOrUnsqueeze},
      {"Unsqueeze", SqueezeOrUnsqueeze},
      {"Concat", Concat},
      {"Split", Split},
      {"Slice", Slice},
      {"Pad", Pad},
      {"Gather", Gather},
      {"GatherElements", GatherElements},
  };
}

const ImportRules kRules(TensorRules);

}  // namespace
}  // namespace ge::onnx
