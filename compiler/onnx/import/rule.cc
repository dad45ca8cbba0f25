#include "compiler/onnx/import/rule.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "compiler/onnx/import/supported_ops.h"

namespace ge::onnx {
namespace {

using Key = std::pair<std::string_view, std::string_view>;  // Domain and type.
struct HashOfType {
  size_t operator()(const Key& key) const { return std::hash<std::string_view>()(key.second); }
};
using Table = std::unordered_map<Key, Rule, HashOfType>;

// These have ONNX's name, inputs and attributes in the graph too.
constexpr std::string_view kUnchanged[] = {
    "Abs",
    "Acos",
    "Acosh",
    "AffineGrid",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Bernoulli",
    "BitCast",
    "BitShift",
    "BitwiseAnd",
    "BitwiseNot",
    "BitwiseOr",
    "BitwiseXor",
    "BlackmanWindow",
    "CausalConvWithState",
    "Ceil",
    "Celu",
    "CenterCropPad",
    "Col2Im",
    "Compress",
    "Cos",
    "Cosh",
    "CumProd",
    "CumSum",
    "DepthToSpace",
    "Det",
    "DynamicQuantizeLinear",
    "Elu",
    "Erf",
    "Exp",
    "Expand",
    "Expm1",
    "EyeLike",
    "Flatten",
    "Floor",
    "GatherND",
    "GeGLU",
    "GlobalAveragePool",
    "GlobalLpPool",
    "GlobalMaxPool",
    "GroupedMatMul",
    "HannWindow",
    "HardSwish",
    "InstanceNormalization",
    "IsInf",
    "LRN",
    "Log",
    "Log1p",
    "LogCumSumExp",
    "LpNormalization",
    "LpPool",
    "MatMulInteger",
    "MaxRoiPool",
    "MaxUnpool",
    "Mean",
    "MeanVarianceNormalization",
    "MelWeightMatrix",
    "Mish",
    "Mod",
    "Multinomial",
    "Neg",
    "NegativeLogLikelihoodLoss",
    "NonMaxSuppression",
    "NonZero",
    "OneHot",
    "QLinearMatMul",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Reciprocal",
    "Relu",
    "Reshape",
    "ReverseSequence",
    "RotaryEmbedding",
    "Round",
    "STFT",
    "ScatterElements",
    "ScatterND",
    "Selu",
    "Shrink",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sinh",
    "Size",
    "SoftmaxCrossEntropyLoss",
    "Softplus",
    "Softsign",
    "SpaceToDepth",
    "Sqrt",
    "Sum",
    "SwiGLU",
    "Tan",
    "Tanh",
    "TensorScatter",
    "TfIdfVectorizer",
    "ThresholdedRelu",
    "Tile",
    "Trilu",
    "Unique",
    "Unpack",
};

Table MakeTable() {
  Table table;
  for (const std::string_view type : kUnchanged) table[{kDefaultDomain, type}] = {type, type};
  for (const auto rules : {MathRules, TensorRules, LayerRules, ControlRules, SequenceRules,
                           QuantizationRules, MicrosoftRules}) {
    for (const Rule& rule : rules()) table[{rule.domain, rule.type}] = rule;
  }
  return table;
}

const Table& Rules() {
  static const Table table = MakeTable();
  return table;
}

}  // namespace

const Rule* FindRule(std::string_view domain, std::string_view type) {
  const auto found = Rules().find({domain, type});
  return found == Rules().end() ? nullptr : &found->second;
}

}  // namespace ge::onnx

std::vector<ge::SupportedOp> ge::SupportedOnnxOps() {
  std::vector<SupportedOp> ops;
  for (const auto& [key, rule] : onnx::Rules())
    ops.push_back({rule.domain, rule.type, rule.target});
  std::ranges::sort(ops, {}, [](const SupportedOp& op) { return std::pair(op.domain, op.type); });
  return ops;
}
