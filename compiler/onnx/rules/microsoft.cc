// The ops that the optimisers and quantisers of ONNX Runtime write. Most are fusions, which we take
// apart, so that passes and our own fusions meet the usual ops.
#include <string>
#include <utility>

#include "compiler/onnx/import/rule.h"
#include "compiler/onnx/rules/products.h"

namespace ge::onnx {
namespace {

using rt2::Code;

constexpr double kSkipNormEpsilon = 1e-12F;

Value* Plus(NodeImport& n, Value* x, Value* addend) {
  return addend == nullptr ? x : n.Helper("Add", {x, addend});
}

void ThenAdd(NodeImport& n, Value* addend) { n.SetResult(0, {Plus(n, n.result(0), addend)}); }

// Accepts an attribute that we implement only at its default.
void IgnoreIf(NodeImport& n, std::string_view key, int64_t value) {
  if (n.Peek<int64_t>(key) == value) n.Ignore(key);
}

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

Value* AsFloat32(NodeImport& n, Value* x) {
  return x == nullptr ? x : n.Helper("Cast", {x}, {{"dst_type", DataType::kFloat}});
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
    if (widened_) n_.Then("CastLike", {like_});
    n_.SetResult(port, {widened_ && n_.wants(port) ? n_.Helper("CastLike", {sum_, like_}) : sum_});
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

Value* Pick(NodeImport& n, Value* x, Value* indices) {
  return n.Helper("GatherV2", {x, indices, n.IntScalar(0)});
}

void EmbedLayerNormalization(NodeImport& n) {
  n.Ignore("mask_index_type");
  Value* positions = n.optional(8);
  if (positions == nullptr)
    positions = n.Helper("Range", {n.IntScalar(0), n.SizeOfAxis(n.input(0), 1), n.IntScalar(1)});
  Values terms = {Pick(n, n.input(2), n.input(0)), Pick(n, n.input(3), positions)};
  if (n.optional(1) != nullptr) terms.push_back(Pick(n, n.input(4), n.input(1)));
  const SumToNormalize sum(n, n.input(5), terms);
  EmitLayerNorm(n, sum.value(), n.input(5), n.input(6));
  if (n.wants(1)) {
    Value* mask = n.optional(7) != nullptr ? n.input(7) : n.Helper("ZerosLike", {n.input(0)});
    n.SetResult(1, {n.Helper("ReduceSum", {mask, n.IntList({1})})});
  }
  sum.Finish(2);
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

void ThenActivate(NodeImport& n, std::vector<double> parameters) {
  const auto name = n.Take<std::string>("activation", "");
  parameters.resize(2);
  if (name == "Relu" || name == "Tanh" || name == "Sigmoid" || name == "Softplus" ||
      name == "Softsign" || name == "HardSwish") {
    n.Then(name, {});
  } else if (name == "LeakyRelu") {
    n.Then(name, {}, {{"negative_slope", parameters[0]}});
  } else if (name == "HardSigmoid") {
    n.Then(name, {}, {{"alpha", parameters[0]}, {"beta", parameters[1]}});
  } else if (name == "Clip") {
    n.Then("ClipByValue", {n.FloatScalar(parameters[0]), n.FloatScalar(parameters[1])});
  } else if (!name.empty()) {
    n.Fail(Code::kUnsupported, "its activation '{}' is not supported", name);
  }
}

void FusedConv(NodeImport& n) {
  ImportConv(n);
  ThenAdd(n, n.optional(3));
  ThenActivate(n, n.Take("activation_params", std::vector<double>()));
}

void FusedGemm(NodeImport& n) {
  ImportGemm(n);
  ThenActivate(n, {n.Take("activation_alpha", 0.0), n.Take("activation_beta", 0.0)});
}

void RotaryEmbedding(NodeImport& n) {
  IgnoreIf(n, "is_packed_batching", 0);
  n.Ignore("scale");  // ONNX Runtime does not apply it either.
  n.Emit(n.target(), {n.input(0), n.input(2), n.input(3), n.input(1)});
}

void GroupQueryAttention(NodeImport& n) {
  IgnoreIf(n, "qk_output", 0);
  IgnoreIf(n, "causal", 1);
  n.Emit(n.target(), n.inputs());
}

// `projected` holds the queries, keys and values side by side, and `past` is [2, ...].
void EmitPackedAttention(NodeImport& n, Value* projected, Value* mask, Value* added, Value* past) {
  IgnoreIf(n, "do_rotary", 0);
  IgnoreIf(n, "past_present_share_buffer", 0);
  n.Ignore("rotary_embedding_dim");
  const Ints sizes = n.Take("qkv_hidden_sizes", Ints());
  NodeSpec split = {.type = sizes.empty() ? "SplitD" : "SplitVD",
                    .inputs = {projected},
                    .attrs = {{"split_dim", 2}, {"num_split", 3}},
                    .output_count = 3};
  if (!sizes.empty()) split.attrs.emplace("size_splits", sizes);
  Values inputs = n.graph().AddNode(std::move(split)).outputs();
  inputs.insert(inputs.end(), {nullptr, mask, added});
  for (int64_t half = 0; past != nullptr && half < 2; ++half)
    inputs.push_back(Pick(n, past, n.IntScalar(half)));
  n.Emit("MultiHeadAttention", inputs);
  if (n.wants(1)) n.SetResult(1, {n.Helper("Pack", {n.result(1), n.result(2)}, {{"N", 2}})});
}

void Attention(NodeImport& n) {
  Value* projected = Plus(n, n.Helper("BatchMatMulV2", {n.input(0), n.input(1)}), n.optional(2));
  EmitPackedAttention(n, projected, n.optional(3), n.optional(5), n.optional(4));
}

// Dequantises to the type of `b_scale`. Neither the sums nor the product of the scales need fit
// float16.
Value* AsFloats(NodeImport& n, Value* integers, Value* a_scale, Value* b_scale,
                Value* bias = nullptr) {
  Value* scale = n.Helper("Mul", {AsFloat32(n, a_scale), AsFloat32(n, b_scale)});
  Value* scaled = n.Helper("Mul", {AsFloat32(n, integers), scale});
  return n.Helper("CastLike", {Plus(n, scaled, AsFloat32(n, bias)), b_scale});
}

void QAttention(NodeImport& n) {
  Value* product =
      n.Helper("MatMulInteger", {n.input(0), n.input(1), n.optional(6), n.optional(7)});
  EmitPackedAttention(n, Plus(n, AsFloats(n, product, n.input(3), n.input(4)), n.input(2)),
                      n.optional(5), nullptr, n.optional(8));
}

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
  IgnoreIf(n, "weight_prepacked", 0);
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
  IgnoreIf(n, "channels_last", 0);
  Attrs attrs;
  if (n.target() == "LeakyRelu") attrs.emplace("negative_slope", n.Take("alpha", double{0.01F}));
  if (n.target() == "SoftmaxV2") {
    const int64_t axis = n.TakeInt("axis", -1);
    const bool flattens = n.TakeInt("opset", 13) < 13;
    if (flattens && axis != -1 && n.RankOf(n.input(0)) != axis + 1)
      n.Fail(Code::kUnsupported, "before opset 13 its axis must be the last");
    attrs.emplace("axes", Ints{axis});
  }
  n.Emit(n.target(), {Dequantized(n, 0)}, attrs);
  ThenQuantize(n, 3, n.input(0));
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

std::vector<Rule> MicrosoftRules() {
  std::vector<Rule> rules = {
      {"BiasGelu", BiasedActivation},
      {"FastGelu", BiasedActivation},
      {"QuickGelu", QuickGelu},
      {"SkipLayerNormalization", SkipLayerNormalization},
      {"SkipSimplifiedLayerNormalization", SkipSimplifiedLayerNormalization},
      {"EmbedLayerNormalization", EmbedLayerNormalization},
      {"FusedMatMul", FusedMatMul},
      {"FusedConv", FusedConv},
      {"FusedGemm", FusedGemm},
      {"RotaryEmbedding", RotaryEmbedding},
      {"Attention", Attention},
      {"QAttention", QAttention},
      {"GroupQueryAttention", GroupQueryAttention},
      {"MatMulIntegerToFloat", MatMulIntegerToFloat},
      {"DynamicQuantizeMatMul", DynamicQuantizeMatMul},
      {"MatMulNBits", MatMulNBits},
      {"MatMulBnb4", MatMulBnb4},
      {"GatherBlockQuantized", GatherBlockQuantized},
      {"QGemm", QGemm},
      {"QLinearAdd", QLinearBinary},
      {"QLinearMul", QLinearBinary},
      {"QLinearConcat", QLinearConcat},
      {"QLinearSigmoid", QLinearUnary},
      {"QLinearLeakyRelu", QLinearUnary},
      {"QLinearSoftmax", QLinearUnary},
      {"QLinearAveragePool", QLinearUnary},
      {"QLinearGlobalAveragePool", QLinearUnary},
  };
  for (Rule& rule : rules) rule.domain = kMicrosoftDomain;
  return rules;
}

const ImportRules kRules(MicrosoftRules);

}  // namespace
}  // namespace ge::onnx
