#include "compiler/lowering/core/quantized_ops.h"

#include <string>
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

std::vector<OpDef> QuantizedOps() {
  const OpDef product = {.name = "QuantizedMatMul",
                         .doc = "A product of bytes, and what follows it.",
                         .inputs = {"x", "weights", "bias?", "addend?", "after?", "x_zero",
                                    "x_scale?", "offsets?", "weight_zeros?", "scales?"},
                         .attrs = {{"dims", AttrType::kExprs},
                                   {"dtype", DataType::kFloat},
                                   {std::string(kActivation), Numbers{0, 0, 0}},
                                   {"gate", false},
                                   {"rounding", ToInts({})},
                                   {"residual", Numbers{0, 0, 0}},
                                   {"residual_rounding", ToInts({})}},
                         .internal = true,
                         .infer = [](Inference& op) {
                           op.SetOutput(0, op.attr<DataType>("dtype"), op.attr<Dims>("dims"));
                         }};
  OpDef conv = product;
  conv.name = "QuantizedConv";
  conv.attrs.emplace_back("group", AttrType::kInt);
  conv.attrs = WindowAttrs(conv.attrs);
  return {product, conv};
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
  attrs["residual"] = Numbers{residual.own_scale, residual.scale, 1.0 * residual.zero};
  attrs["residual_rounding"] = ToInts(residual.rounding);
}

rt2::Rounding RoundingOf(const Node& product) { return RoundingIn(product, "rounding"); }

rt2::Residual ResidualOf(const Node& product) {
  const auto& numbers = product.attr<Numbers>("residual");
  return {static_cast<float>(numbers[0]), static_cast<float>(numbers[1]),
          static_cast<int32_t>(numbers[2]), RoundingIn(product, "residual_rounding")};
}

}  // namespace ge
