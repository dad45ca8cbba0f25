// The ops of ai.onnx.ml that map values. Strings that they would give are numbers by now: see
// import/labels.h.
#include <algorithm>
#include <string>

#include "compiler/onnx/import/rule.h"

namespace ge::onnx {
namespace {

// The keys or the values.
Tensor TakeList(NodeImport& n, const std::string& side) {
  // Of equal keys the last counts since opset 4, and the first before.
  const auto ordered = [&](auto list) {
    if (n.opset() < 4) std::ranges::reverse(list);
    return list;
  };
  if (n.Has(side + "_tensor")) return n.Take<Tensor>(side + "_tensor");
  if (n.Has(side + "_floats")) {
    const auto numbers = ordered(n.Take<std::vector<double>>(side + "_floats"));
    return Tensor::FromFloats(DataType::kFloat, {std::ssize(numbers)}, numbers);
  }
  if (!n.Has(side + "_int64s")) {
    n.Fail(rt2::Code::kUnsupported,
           "its {} are strings, and tensors hold only numbers; number them before the model", side);
  }
  const Ints numbers = ordered(n.Take<Ints>(side + "_int64s"));
  return Tensor::FromInts(DataType::kInt64, {std::ssize(numbers)}, numbers);
}

void LabelEncoder(NodeImport& n) {
  const Tensor keys = TakeList(n, "keys"), values = TakeList(n, "values");
  const double real = n.Take<double>("default_float", -0.0);
  const int64_t integer = n.TakeInt("default_int64", -1);
  n.Ignore("default_string");
  const Tensor otherwise =
      n.Take<Tensor>("default_tensor", IsFloat(values.dtype())
                                           ? Tensor::FromFloats(values.dtype(), {}, {&real, 1})
                                           : Tensor::FromInts(values.dtype(), {}, {&integer, 1}));
  n.Emit(n.target(), n.inputs(),
         {{"default_tensor", otherwise}, {"keys_tensor", keys}, {"values_tensor", values}});
}

void ZipMap(NodeImport& n) {
  n.Ignore("classlabels_int64s");
  n.Ignore("classlabels_strings");
  n.SetResult(0, {n.input(0)});
}

std::vector<Rule> EncoderRules() {
  return {{"LabelEncoder", LabelEncoder, kMlDomain}, {"ZipMap", ZipMap, kMlDomain}};
}

const ImportRules kRules(EncoderRules);

}  // namespace
}  // namespace ge::onnx
