// The experimental ops that ONNX dropped at opset 10, and that old model zoos still hold.
#include <algorithm>
#include <utility>

#include "compiler/onnx/rules/parts.h"

namespace ge::onnx {
namespace {

using rt2::Code;

Value* FloatsLike(NodeImport& n, const std::vector<double>& values, Ints shape, Value* like) {
  Value* floats = n.Const(Tensor::FromFloats(DataType::kFloat, std::move(shape), values));
  return n.Helper("CastLike", {floats, like});
}

void Scale(NodeImport& n) { n.Emit(n.target(), {n.input(0)}, {{"value", n.Take("scale", 1.0)}}); }

void ImageScaler(NodeImport& n) {
  Scale(n);
  const auto bias = n.Take("bias", std::vector<double>());
  if (!bias.empty()) n.Then("Add", {FloatsLike(n, bias, {std::ssize(bias), 1, 1}, n.input(0))});
}

// `border` is left, top, right and bottom. `scale` is the height and width to keep instead.
void Crop(NodeImport& n) {
  const Ints border = n.Take("border", Ints(4, 0));
  const Ints kept = n.Take("scale", Ints());
  const auto is_size = [](int64_t size) { return size >= 0 && size <= kSizeBounds.max; };
  if (border.size() != 4 || (!kept.empty() && kept.size() != 2) ||
      !std::ranges::all_of(border, is_size) || !std::ranges::all_of(kept, is_size)) {
    n.Fail(Code::kCorruptModel, "its border must be 4 sizes, and its scale 2");
  }
  if (kept.empty()) {
    return n.Emit("Pad", {n.input(0),
                          n.IntList({0, 0, -border[1], -border[0], 0, 0, -border[3], -border[2]})});
  }
  n.Emit(n.target(), {n.input(0), n.IntList({0, 0, border[1], border[0]}),
                      n.IntList({-1, -1, kept[0], kept[1]})});
}

void ConstantFill(NodeImport& n) {
  const bool input_is_shape = n.Take("input_as_shape", false);
  Value* shape = n.IntList(n.Take("shape", Ints()));
  if (Value* x = n.optional(0)) {
    shape = input_is_shape ? n.Helper("Cast", {x}, {{"dst_type", DataType::kInt64}})
                           : n.Helper("Shape", {x}, {{"dtype", DataType::kInt64}});
  }
  if (const Ints extra = n.Take("extra_shape", Ints()); !extra.empty())
    shape = n.Helper("ConcatD", {shape, n.IntList(extra)}, {{"concat_dim", 0}, {"N", 2}});
  const std::vector<double> value = {n.Take("value", 0.0)};
  n.Emit(n.target(),
         {shape, n.Const(Tensor::FromFloats(n.Take("dtype", DataType::kFloat), {}, value))});
}

void MeanVarianceNormalization(NodeImport& n) {
  if (n.opset() >= 9) return n.Emit(n.target(), n.inputs());
  Value* x = n.input(0);
  const Ints axes = n.Take("across_channels", false) ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  if (n.Take("normalize_variance", true)) return n.Emit(n.target(), {x}, {{"axes", axes}});
  n.Emit("Sub", {x, n.Helper("ReduceMean", {x, n.IntList(axes)}, {{"keep_dims", true}})});
}

std::vector<Rule> ExperimentalRules() {
  return {
      {"Scale", Scale},
      {"ImageScaler", ImageScaler},
      {"Crop", Crop},
      {"ConstantFill", ConstantFill},
      {"MeanVarianceNormalization", MeanVarianceNormalization},
  };
}

const ImportRules kRules(ExperimentalRules);

}  // namespace
}  // namespace ge::onnx
