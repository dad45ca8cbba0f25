// The fused ops that ONNX Runtime's optimisers write. We take them apart, so that passes and our
// own fusions meet the usual ops.
#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "compiler/onnx/rules/parts.h"

namespace ge::onnx {
namespace {

using rt2::Code;

constexpr double kSkipNormEpsilon = 1e-12F;

void ThenAdd(NodeImport& n, Value* addend) { n.SetResult(0, {Plus(n, n.result(0), addend)}); }

void BiasedActivation(NodeImport& n) { n.Emit(n.target(), {Plus(n, n.input(0), n.optional(1))}); }

void QuickGelu(NodeImport& n) {
  n.Emit(n.target(), n.inputs(), {{"scale", n.Take("alpha", double{1.702F})}});
}

void EmitLayerNorm(NodeImport& n, Value* x, Value* gamma, Value* beta) {
  n.Emit("LayerNormV3", {x, gamma, beta != nullptr ? beta : n.Helper("ZerosLike", {gamma})},
         {{"begin_norm_axis", -1},
          {"begin_params_axis", -1},
          {"epsilon", n.Take("epsilon", kSkipNormEpsilon)}});
}

// The sum that a fused op normalises. Where it overflows float16 the op's result need not, so it is
// taken in float32.
class SumToNormalize {
 public:
  SumToNormalize(NodeImport& n, Value* gamma, const Values& terms)
      : n_(n), like_(terms[0]), widened_(n.SharedType({gamma}) == DataType::kFloat16) {
    for (Value* term : terms) {
      if (widened_) term = AsFloat32(n, term);
      sum_ = sum_ == nullptr ? term : Plus(n, sum_, term);
    }
  }

  Value* value() const { return sum_; }

  // Call this once the normalisation is emitted. The op returns the sum itself at `port`.
  void Finish(size_t port) const {
    if (widened_) n_.SetResult(0, {InTypeOf(n_, n_.result(0), like_)});
    n_.SetResult(port, {widened_ && n_.wants(port) ? InTypeOf(n_, sum_, like_) : sum_});
  }

 private:
  NodeImport& n_;
  Value* like_;
  bool widened_;
  Value* sum_ = nullptr;
};

void SkipLayerNormalization(NodeImport& n) {
  const SumToNormalize sum(n, n.input(2), {n.input(0), n.optional(4), n.input(1)});
  EmitLayerNorm(n, sum.value(), n.input(2), n.optional(3));
  sum.Finish(3);
}

void SkipSimplifiedLayerNormalization(NodeImport& n) {
  const SumToNormalize sum(n, n.input(2), {n.input(0), n.optional(3), n.input(1)});
  n.Emit(n.target(), {sum.value(), n.input(2)}, {{"epsilon", n.Take("epsilon", kSkipNormEpsilon)}});
  n.SetResult(2, {n.result(1)});
  if (n.wants(1)) n.SetResult(1, {n.Helper("ZerosLike", {n.result(1)})});
  sum.Finish(3);
}

// `look_up` takes a table's port and the indices.
void EmitEmbeddings(NodeImport& n, const std::function<Value*(size_t, Value*)>& look_up,
                    Value* gamma, Value* beta, Value* positions) {
  if (positions == nullptr)
    positions = n.Helper("Range", {n.IntScalar(0), n.SizeOfAxis(n.input(0), 1), n.IntScalar(1)});
  Values terms = {look_up(2, n.input(0)), look_up(3, positions)};
  if (n.optional(1) != nullptr) terms.push_back(look_up(4, n.input(1)));
  const SumToNormalize sum(n, gamma, terms);
  EmitLayerNorm(n, sum.value(), gamma, beta);
  if (n.wants(1)) {
    Value* mask = n.optional(7) != nullptr ? n.input(7) : n.Helper("ZerosLike", {n.input(0)});
    n.SetResult(1, {n.Helper("ReduceSum", {mask, n.IntList({1})})});
  }
  sum.Finish(2);
}

void EmbedLayerNormalization(NodeImport& n) {
  n.Ignore("mask_index_type");
  const auto look_up = [&](size_t port, Value* indices) { return Pick(n, n.input(port), indices); };
  EmitEmbeddings(n, look_up, n.input(5), n.input(6), n.optional(8));
}

// The scales and then the zero points follow the other inputs, in the same order.
void QEmbedLayerNormalization(NodeImport& n) {
  const auto dequantized = [&](size_t port, Value* codes) {
    return n.Helper("DequantizeLinear", {codes, n.input(port + 6), n.input(port + 11)});
  };
  const auto look_up = [&](size_t port, Value* indices) {
    return dequantized(port, Pick(n, n.input(port), indices));
  };
  EmitEmbeddings(n, look_up, dequantized(5, n.input(5)), dequantized(6, n.input(6)), nullptr);
}

// Returns the sum that it normalised, in the layout of x.
Value* EmitGroupNorm(NodeImport& n, Value* skip, Value* bias) {
  const bool channels_last = n.Take("channels_last", true);
  if (skip != nullptr && n.RankOf(skip) == 2)
    skip = n.Helper("Unsqueeze", {skip}, {{"axes", channels_last ? Ints{1, 2} : Ints{2, 3}}});
  if (bias != nullptr && !channels_last)
    bias = n.Helper("Unsqueeze", {bias}, {{"axes", Ints{1, 2}}});
  Value* sum = Plus(n, Plus(n, n.input(0), skip), bias);
  n.Emit(n.target(), {channels_last ? ChannelsFirst(n, sum) : sum, n.input(1), n.input(2)},
         {{"num_groups", n.Take<int64_t>("groups")}});
  if (n.Take("activation", false)) n.Then("Swish", {});
  if (channels_last) ThenChannelsLast(n);
  return sum;
}

void GroupNorm(NodeImport& n) { EmitGroupNorm(n, nullptr, nullptr); }

void SkipGroupNorm(NodeImport& n) { n.SetResult(1, {EmitGroupNorm(n, n.input(3), n.optional(4))}); }

void BiasAdd(NodeImport& n) { n.Emit(n.target(), {Plus(n, n.input(0), n.input(1)), n.input(2)}); }

void BiasSplitGelu(NodeImport& n) {
  const Values halves = SplitLastAxis(n, Plus(n, n.input(0), n.input(1)), 2);
  n.Emit(n.target(), {halves[1], halves[0]});
}

void GemmFastGelu(NodeImport& n) {
  n.Emit(n.target(), {n.input(0), n.input(1)});
  ThenAdd(n, n.optional(2));
  n.Then("GeluTanh", {});
}

void NhwcConv(NodeImport& n) {
  EmitConv(n, {ChannelsFirst(n, n.input(0)), ChannelsFirst(n, n.input(1)), n.optional(2)});
  ThenChannelsLast(n);
}

void GatedAdd(NodeImport& n) {
  Value* gate = n.input(2);
  if (n.optional(3) != nullptr)
    gate = n.Helper("Sigmoid", {n.Helper("BatchMatMulV2", {gate, n.input(3)})});
  n.Emit(n.target(), {n.input(0), n.Helper("Mul", {n.input(1), gate})});
}

// Each run of as many elements as the scale has is normalised by itself.
void GatedRmsNorm(NodeImport& n) {
  const auto activation = n.Take<std::string>("activation", "silu");
  if (activation != "silu" && activation != "swish" && activation != "sigmoid")
    n.Fail(Code::kUnsupported, "its activation must be silu or sigmoid, not '{}'", activation);
  Value* rows = n.Helper("ConcatD", {n.IntList({-1}), n.SizeOfAxis(n.input(1), 0)},
                         {{"concat_dim", 0}, {"N", 2}});
  n.Emit(n.target(), {n.Helper("Reshape", {n.input(0), rows}), n.input(1)});
  ThenReshapeLike(n, n.input(0));
  n.Then("Mul", {n.Helper(activation == "sigmoid" ? "Sigmoid" : "Swish", {n.input(2)})});
}

void ScaledSilu(NodeImport& n) {
  const double alpha = n.Take("alpha", 1.0);
  Value* x = n.input(0);
  n.Emit(n.target(), {n.optional(1) != nullptr ? n.Helper("Mul", {x, InTypeOf(n, n.input(1), x)})
                                               : n.Helper("Muls", {x}, {{"value", alpha}})});
}

void LinearAttentionGate(NodeImport& n) {
  n.Emit(n.target(), {Plus(n, AsFloat32(n, n.input(0)), n.input(1))});
  n.SetResult(0, {InTypeOf(n, n.Helper("Mul", {n.result(0), n.input(2)}), n.input(0))});
  if (n.wants(1)) n.SetResult(1, {n.Helper("Sigmoid", {n.input(3)})});
}

void FusedMatMul(NodeImport& n) {
  const auto operand = [&](size_t port, std::string_view batch_first) {
    if (!n.Take(batch_first, false)) return n.input(port);
    return n.Helper("MoveAxis", {n.input(port)}, {{"source", 0}, {"destination", -2}});
  };
  const Values factors = {operand(0, "transBatchA"), operand(1, "transBatchB")};
  const double alpha = n.Take("alpha", 1.0);
  if (alpha != 1 && MayBeFloat16(n, factors))
    return EmitWideGemm(n, factors[0], factors[1], nullptr, alpha, 1);
  n.Emit(n.target(), factors,
         {{"adj_x1", n.Take("transA", false)}, {"adj_x2", n.Take("transB", false)}});
  if (alpha != 1) n.Then("Muls", {}, {{"value", alpha}});
}

// The fused op holds the activation's parameters, in the order in which ONNX lists them.
void ThenActivate(NodeImport& n, const std::vector<std::optional<double>>& parameters) {
  const auto name = n.Take<std::string>("activation", "");
  const auto parameter = [&](size_t index, double otherwise) {
    return index < parameters.size() ? parameters[index].value_or(otherwise) : otherwise;
  };
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (is_one_of({"Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "HardSwish", "Mish"})) {
    n.Then(name, {});
  } else if (is_one_of({"Elu", "Celu", "ThresholdedRelu"})) {
    n.Then(name, {}, {{"alpha", parameter(0, 1)}});
  } else if (is_one_of({"ScaledTanh", "ParametricSoftplus"})) {
    n.Then(name, {}, {{"alpha", parameter(0, 1)}, {"beta", parameter(1, 1)}});
  } else if (name == "Selu") {
    n.Then(name, {}, {{"alpha", parameter(0, 1.67326319F)}, {"gamma", parameter(1, 1.05070102F)}});
  } else if (name == "LeakyRelu") {
    n.Then(name, {}, {{"negative_slope", parameter(0, 0.01F)}});
  } else if (name == "HardSigmoid") {
    n.Then(name, {}, {{"alpha", parameter(0, 0.2F)}, {"beta", parameter(1, 0.5)}});
  } else if (name == "Clip") {
    constexpr double kMost = std::numeric_limits<float>::max();
    n.Then("ClipByValue",
           {n.FloatScalar(parameter(0, -kMost)), n.FloatScalar(parameter(1, kMost))});
  } else if (!name.empty()) {
    n.Fail(Code::kUnsupported,
           "its activation '{}' is not supported; compile the model from before it was optimised",
           name);
  }
}

void FusedConv(NodeImport& n) {
  ImportConv(n);
  ThenAdd(n, n.optional(3));
  const auto parameters = n.Take("activation_params", std::vector<double>());
  ThenActivate(n, {parameters.begin(), parameters.end()});
}

void FusedGemm(NodeImport& n) {
  ImportGemm(n);
  const auto take = [&](std::string_view key) {
    return n.Has(key) ? std::optional(n.Take<double>(key)) : std::nullopt;
  };
  const std::optional<double> beta = take("activation_beta"), gamma = take("activation_gamma");
  ThenActivate(
      n, {take("activation_alpha"), n.Peek<std::string>("activation") == "Selu" ? gamma : beta});
}

std::vector<Rule> MicrosoftRules() {
  return InMicrosoftDomain({
      {"BiasGelu", BiasedActivation},
      {"FastGelu", BiasedActivation},
      {"QuickGelu", QuickGelu},
      {"SkipLayerNormalization", SkipLayerNormalization},
      {"SkipSimplifiedLayerNormalization", SkipSimplifiedLayerNormalization},
      {"EmbedLayerNormalization", EmbedLayerNormalization},
      {"QEmbedLayerNormalization", QEmbedLayerNormalization},
      {"GroupNorm", GroupNorm},
      {"SkipGroupNorm", SkipGroupNorm},
      {"BiasAdd", BiasAdd},
      {"BiasSplitGelu", BiasSplitGelu},
      {"GemmFastGelu", GemmFastGelu},
      {"NhwcConv", NhwcConv},
      {"GatedAdd", GatedAdd},
      {"GatedRMSNorm", GatedRmsNorm},
      {"ScaledSiLU", ScaledSilu},
      {"LinearAttentionGate", LinearAttentionGate},
      {"FusedMatMul", FusedMatMul},
      {"TransposeMatMul", FusedMatMul},
      {"FusedConv", FusedConv},
      {"FusedGemm", FusedGemm},
  });
}

const ImportRules kRules(MicrosoftRules);

}  // namespace
}  // namespace ge::onnx
