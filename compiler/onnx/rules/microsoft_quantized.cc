// The ops that ONNX Runtime's quantisers write, as the usual ops between quantisations.
#include "compiler/onnx/rules/parts.h"

namespace ge::onnx {
namespace {

using rt2::Code;

void MatMulIntegerToFloat(NodeImport& n) {
  n.Emit(n.target(), {n.input(0), n.input(1), n.optional(4), n.optional(5)});
  n.SetResult(0, {AsFloats(n, n.result(0), n.input(2), n.input(3), n.optional(6))});
}

void DynamicQuantizeMatMul(NodeImport& n) {
  const Values a =
      n.graph()
          .AddNode({.type = "DynamicQuantizeLinear", .inputs = {AsFloat32(n, n.input(0))}})
          .outputs();
  n.Emit(n.target(), {a[0], n.input(1), a[2], n.optional(3)});
  n.SetResult(0, {AsFloats(n, n.result(0), a[1], n.input(2), n.optional(4))});
}

void MatMulNBits(NodeImport& n) {
  if (n.Take("weight_prepacked", false)) {
    n.Fail(Code::kUnsupported,
           "its weights are packed for one kind of machine; quantise the model without prepacking");
  }
  n.Emit(n.target(), n.inputs());
}

void MatMulBnb4(NodeImport& n) {
  n.Ignore("training_mode");
  n.Emit(n.target(), n.inputs());
}

void GatherBlockQuantized(NodeImport& n) {
  n.Emit(n.target(), n.inputs(), {{"unpacked", n.NarrowTypeOf(0).has_value()}});
}

// The quantised tensor at `port` is followed by its scale and its zero point.
Value* Dequantized(NodeImport& n, size_t port) {
  return n.Helper("DequantizeLinear", {n.input(port), n.input(port + 1), n.optional(port + 2)},
                  {{"output_dtype", DataType::kFloat}});
}

void ThenQuantize(NodeImport& n, size_t scale_port, Value* like) {
  Value* zero = n.optional(scale_port + 1);
  n.Then("QuantizeLinear", {n.input(scale_port),
                            zero != nullptr ? zero : n.Helper("CastLike", {n.IntScalar(0), like})});
}

void QLinearBinary(NodeImport& n) {
  n.Emit(n.target(), {Dequantized(n, 0), Dequantized(n, 3)});
  ThenQuantize(n, 6, n.input(0));
}

void QLinearUnary(NodeImport& n) {
  const bool channels_last = n.Take("channels_last", false);
  Value* x = Dequantized(n, 0);
  Attrs attrs;
  if (n.target() == "LeakyRelu") attrs.emplace("negative_slope", n.Take("alpha", double{0.01F}));
  n.Emit(n.target(), {channels_last ? ChannelsFirst(n, x) : x}, attrs);
  ThenQuantize(n, 3, n.input(0));
  if (channels_last) ThenChannelsLast(n);
}

void QLinearSoftmax(NodeImport& n) {
  const int64_t axis = n.TakeInt("axis", -1);
  EmitSoftmax(n, Dequantized(n, 0), axis, n.TakeInt("opset", 13) < 13);
  ThenQuantize(n, 3, n.input(0));
}

void QLinearWhere(NodeImport& n) {
  n.Emit(n.target(), {n.input(0), Dequantized(n, 1), Dequantized(n, 4)});
  ThenQuantize(n, 7, n.input(1));
}

void QLinearConv(NodeImport& n) {
  n.Ignore("kernel_shape");
  const bool channels_last = n.Take("channels_last", false);
  Values inputs = n.inputs();
  if (channels_last) {
    Value* x = ChannelsFirst(n, n.input(0));
    inputs[0] = x;
  }
  n.Emit(n.target(), inputs);
  if (channels_last) ThenChannelsLast(n);
}

void NhwcMaxPool(NodeImport& n) {
  IgnoreIf(n, "storage_order", 0);
  n.Emit(n.target(), {ChannelsFirst(n, n.input(0))});
  ThenChannelsLast(n);
}

void MatMulInteger16(NodeImport& n) {
  const auto is_unsigned = [&](size_t port) {
    return n.TypeOf(n.input(port)).dtype == DataType::kUint16;
  };
  const Attrs wide = {
      {"dst_type", is_unsigned(0) && is_unsigned(1) ? DataType::kUint32 : DataType::kInt32}};
  n.Emit(n.target(), {n.Helper("Cast", {n.input(0)}, wide), n.Helper("Cast", {n.input(1)}, wide)});
}

void QLinearConcat(NodeImport& n) {
  Values parts;
  for (size_t port = 2; port < n.input_count(); port += 3) parts.push_back(Dequantized(n, port));
  n.Emit(n.target(), parts, {{"concat_dim", n.Take<int64_t>("axis")}, {"N", std::ssize(parts)}});
  ThenQuantize(n, 0, n.input(2));
}

void QGemm(NodeImport& n) {
  const auto operand = [&](size_t port, std::string_view turned) {
    return n.Take(turned, false) ? n.Helper("Transpose", {n.input(port), n.IntList({1, 0})})
                                 : n.input(port);
  };
  n.Emit(n.target(), {operand(0, "transA"), operand(3, "transB"), n.input(2), n.input(5)});
  Value* a_scale = n.Helper("Muls", {AsFloat32(n, n.input(1))}, {{"value", n.Take("alpha", 1.0)}});
  n.SetResult(0, {AsFloats(n, Plus(n, n.result(0), n.optional(6)), a_scale, n.input(4))});
  if (n.optional(7) != nullptr) ThenQuantize(n, 7, n.input(0));
}

std::vector<Rule> QuantizedRules() {
  return InMicrosoftDomain({
      {"MatMulIntegerToFloat", MatMulIntegerToFloat},
      {"DynamicQuantizeMatMul", DynamicQuantizeMatMul},
      {"MatMulInteger16", MatMulInteger16},
      {"MatMulNBits", MatMulNBits},
      {"MatMulBnb4", MatMulBnb4},
      {"GatherBlockQuantized", GatherBlockQuantized},
      {"QGemm", QGemm},
      {"QLinearConcat", QLinearConcat},
      {"QLinearConv", QLinearConv},
      {"QLinearSoftmax", QLinearSoftmax},
      {"QLinearWhere", QLinearWhere},
      {"NhwcMaxPool", NhwcMaxPool},
      {"DynamicQuantizeLSTM", ImportRecurrent},
      {"QLinearAdd", QLinearBinary},
      {"QLinearMul", QLinearBinary},
      {"QLinearSigmoid", QLinearUnary},
      {"QLinearLeakyRelu", QLinearUnary},
      {"QLinearAveragePool", QLinearUnary},
      {"QLinearGlobalAveragePool", QLinearUnary},
  });
}

const ImportRules kRules(QuantizedRules);

}  // namespace
}  // namespace ge::onnx
