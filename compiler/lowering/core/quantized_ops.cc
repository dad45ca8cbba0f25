#include "compiler/lowering/core/quantized_ops.h"

#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/ops/core/window.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using Numbers = std::vector<double>;

Ints ToInts(const rt2::Rounding& rounding) {
  return {rounding.zero, rounding.least, rounding.most};
}

rt2::Rounding RoundingIn(const Node& product, const char* key) {
  const auto& numbers = product.attr<Ints>(key);
  return {static_cast<int32_t>(numbers[0]), static_cast<int32_t>(numbers[1]),
          static_cast<int32_t>(numbers[2])};
}

OpDef ByteOp(std::string name, std::string doc, std::vector<PortDef> inputs, DataType dtype,
             std::vector<AttrDef> attrs) {
  attrs.emplace_back("dims", AttrType::kExprs);
  attrs.emplace_back("dtype", dtype);
  return {.name = std::move(name),
          .doc = std::move(doc),
          .inputs = std::move(inputs),
          .attrs = std::move(attrs),
          .internal = true,
          .infer = [](Inference& op) {
            op.SetOutput(0, op.attr<DataType>("dtype"), op.attr<Dims>("dims"));
          }};
}

std::vector<OpDef> QuantizedOps() {
  using enum DataType;
  const AttrDef rounding = {"rounding", ToInts({})};
  const AttrDef divisor = {"divisor", 0.0};
  const AttrDef table = {"table", ByteTable()};
  const AttrDef residual = {"residual", Numbers{0, 0, 0, 0}};
  const AttrDef residual_rounding = {"residual_rounding", ToInts({})};
  const OpDef product = ByteOp("QuantizedMatMul", "A product of bytes, and what follows it.",
                               {"x", "weights", "bias?", "addend?", "after?", "x_zero", "x_scale?",
                                "offsets?", "weight_zeros?", "scales?"},
                               kFloat,
                               {{std::string(kActivation), Numbers{0, 0, 0}},
                                {"gate", false},
                                divisor,
                                rounding,
                                table,
                                residual,
                                residual_rounding});
  OpDef conv = product;
  conv.name = "QuantizedConv";
  conv.attrs.emplace_back("group", AttrType::kInt);
  conv.attrs = WindowAttrs(conv.attrs);
  return {product,
          conv,
          ByteOp("FusedQuantize", "Rounds floats to uint8, after a gain and a shift.",
                 {"x", "gain?", "shift?"}, kUint8, {divisor, rounding}),
          ByteOp("MapBytes", "y = table[x]", {"x"}, kUint8, {table}),
          ByteOp("CombineBytes", "The quantised sum or product of two quantised tensors.",
                 {"x", "other"}, kUint8, {{"multiply", false}, residual, residual_rounding}),
          ByteOp("QuantizedMean", "The mean of each channel of each quantised image.", {"x"},
                 kFloat, {{"zero", AttrType::kInt}, {"scale", AttrType::kFloat}})};
}

const BuiltinOps kOps(QuantizedOps);

}  // namespace

bool IsQuantized(const Node& product) {
  return product.type() == "QuantizedConv" || product.type() == "QuantizedMatMul";
}

void SetRounding(Attrs& attrs, const rt2::Rounding& rounding) {
  attrs["dtype"] = DataType::kUint8;
  attrs["rounding"] = ToInts(rounding);
}

void SetResidual(Attrs& attrs, const rt2::Residual& residual) {
  attrs["residual"] =
      Numbers{residual.own_scale, residual.scale, 1.0 * residual.zero, 1.0 * residual.own_zero};
  attrs["residual_rounding"] = ToInts(residual.rounding);
}

rt2::Rounding RoundingOf(const Node& node) { return RoundingIn(node, "rounding"); }

rt2::Residual ResidualOf(const Node& node) {
  const auto& numbers = node.attr<Numbers>("residual");
  return {static_cast<float>(numbers[0]), static_cast<float>(numbers[1]),
          static_cast<int32_t>(numbers[2]), RoundingIn(node, "residual_rounding"),
          static_cast<int32_t>(numbers[3])};
}

ByteTable IdentityTable() {
  ByteTable table(rt2::kByteTableSize);
  std::iota(table.begin(), table.end(), 0);
  return table;
}

const ByteTable& TableOf(const Node& node) { return node.attr<ByteTable>("table"); }

float DivisorOf(const Node& node) { return static_cast<float>(node.attr<double>("divisor")); }

}  // namespace ge
