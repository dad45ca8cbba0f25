// QuantizeLinear and DequantizeLinear, which ONNX Runtime has in its own domain too.
#include "compiler/onnx/import/rule.h"
#include "compiler/onnx/proto/data_types.h"

namespace ge::onnx {
namespace {

// A result of under 8 bits is held in bytes, and only its range is narrower.
void Quantize(NodeImport& n) {
  n.Ignore("saturate");  // It is about 8-bit floats.
  Attrs attrs;
  if (n.Peek<int64_t>("precision") == 0) n.Ignore("precision");
  const int64_t stated = n.Peek<int64_t>("output_dtype").value_or(0);
  const int64_t type = n.NarrowTypeOf(2).value_or(stated);
  const std::optional<NarrowType> narrow = FindNarrowType(type);
  if (narrow) attrs = {{"output_dtype", narrow->storage}, {"bits", int64_t{narrow->bits}}};
  if (stated == 0 || !attrs.empty()) n.Ignore("output_dtype");
  n.Emit(n.target(), n.inputs(), attrs);
  if (narrow) n.narrow_types().Declare(*n.result(0), type);
}

void Dequantize(NodeImport& n) {
  if (n.Peek<int64_t>("output_dtype") == 0) n.Ignore("output_dtype");
  n.Emit(n.target(), n.inputs());
}

std::vector<Rule> QuantizationRules() {
  return {
      {"QuantizeLinear", Quantize},
      {"DequantizeLinear", Dequantize},
      {"QuantizeLinear", Quantize, kMicrosoftDomain},
      {"DequantizeLinear", Dequantize, kMicrosoftDomain},
  };
}

const ImportRules kRules(QuantizationRules);

}  // namespace
}  // namespace ge::onnx
