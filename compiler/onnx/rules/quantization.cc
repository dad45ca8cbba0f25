// Casts and quantisers, which may make types that the graph does not have. ONNX Runtime has the
// quantisers in its own domain too.
#include <algorithm>
#include <utility>

#include "compiler/onnx/import/rule.h"
#include "compiler/onnx/proto/data_types.h"
#include "compiler/onnx/proto/small_floats.h"

namespace ge::onnx {
namespace {

[[noreturn]] void RefuseCast(const NodeImport& n, int64_t type) {
  n.Fail(rt2::Code::kUnsupported,
         "the type {} is not supported as its result; store that tensor as an initializer, or use "
         "a wider type",
         TypeName(type));
}

// False, with nothing added, unless `type` is a float of 8 bits or fewer.
bool EmitSmallFloats(NodeImport& n, int64_t type, Values inputs) {
  using enum SmallFloat::Specials;
  const std::optional<SmallFloat> small = FindSmallFloat(type);
  if (!small) return false;
  if (small->is_power_of_two()) RefuseCast(n, type);
  for (const char* key : {"to", "output_dtype", "precision"}) n.Ignore(key);
  const bool saturates = n.Take("saturate", true) || small->specials == kNone;
  n.Emit("QuantizeToFloats", std::move(inputs),
         {{"mantissa_bits", int64_t{small->mantissa_bits}},
          {"least_exponent", int64_t{1 - small->bias}},
          {"largest", small->Largest()},
          {"overflow", saturates                  ? "saturate"
                       : small->specials == kIeee ? "infinity"
                                                  : "nan"}});
  n.narrow_types().Declare(*n.result(0), type);
  return true;
}

void Cast(NodeImport& n) {
  n.Ignore("round_mode");  // It is about float8e8m0.
  const int64_t type = n.NarrowTypeOf(1).value_or(n.Peek<int64_t>("to").value_or(0));
  if (EmitSmallFloats(n, type, {n.input(0)})) return;
  if (FindNarrowType(type)) RefuseCast(n, type);
  n.Ignore("saturate");
  n.Emit(n.target(), n.inputs(),
         n.target() == "Cast" ? Attrs{{"dst_type", n.Take<DataType>("to")}} : Attrs());
}

// Weights that are small floats then need only a scale, and can be stored as they are held.
Values WithoutIdleZeroPoint(const NodeImport& n) {
  const Tensor* zero = n.optional(2) != nullptr ? n.input(2)->constant() : nullptr;
  const bool idle = zero != nullptr && IsFloat(zero->dtype()) &&
                    std::ranges::all_of(zero->ToFloats(), [](double x) { return x == 0; });
  return idle ? Values{n.input(0), n.input(1)} : n.inputs();
}

// A result of under 8 bits is held in bytes, and only its range is narrower.
void Quantize(NodeImport& n) {
  Attrs attrs;
  if (n.Peek<int64_t>("precision") == 0) n.Ignore("precision");
  const int64_t stated = n.Peek<int64_t>("output_dtype").value_or(0);
  const int64_t type = n.NarrowTypeOf(2).value_or(stated);
  if (EmitSmallFloats(n, type, WithoutIdleZeroPoint(n))) return;
  n.Ignore("saturate");
  const std::optional<NarrowType> narrow = FindNarrowType(type);
  if (narrow) attrs = {{"output_dtype", narrow->storage}, {"bits", int64_t{narrow->bits}}};
  if (stated == 0 || !attrs.empty()) n.Ignore("output_dtype");
  n.Emit(n.target(), n.inputs(), attrs);
  if (narrow) n.narrow_types().Declare(*n.result(0), type);
}

void Dequantize(NodeImport& n) {
  if (n.Peek<int64_t>("output_dtype") == 0) n.Ignore("output_dtype");
  n.Emit(n.target(), WithoutIdleZeroPoint(n));
}

std::vector<Rule> QuantizationRules() {
  return {
      {"Cast", Cast},
      {"CastLike", Cast},
      {"QuantizeLinear", Quantize},
      {"DequantizeLinear", Dequantize},
      {"QuantizeLinear", Quantize, kMicrosoftDomain},
      {"DequantizeLinear", Dequantize, kMicrosoftDomain},
  };
}

const ImportRules kRules(QuantizationRules);

}  // namespace
}  // namespace ge::onnx
