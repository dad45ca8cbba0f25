// Element-wise ops, reductions and products.
#include <limits>
#include <string>

#include "compiler/onnx/rules/parts.h"

namespace ge::onnx {
namespace {

using rt2::Code;

// Before opset 7, `axis` said where the second operand lines up with the first.
void Broadcasting(NodeImport& n) {
  n.Ignore("broadcast");
  Value* second = n.input(1);
  if (n.Has("axis")) {
    const auto axis = n.Take<int64_t>("axis");
    const std::optional<int64_t> rank = n.RankOf(n.input(0));
    const std::optional<int64_t> own_rank = n.RankOf(second);
    if (!rank || !own_rank)
      n.Fail(Code::kUnsupported,
             "`axis` needs operands of known rank; convert the model to opset 7");
    Ints added;
    for (int64_t at = *own_rank; axis >= 0 && at < *rank - axis; ++at) added.push_back(at);
    if (!added.empty()) second = n.Helper("Unsqueeze", {second}, {{"axes", added}});
  }
  n.Emit(n.target(), {n.input(0), second});
}

void Extreme(NodeImport& n) {
  if (n.input_count() == 1) return n.Emit("Identity", {n.input(0)});
  n.Emit(n.target(), {n.input(0), n.input(1)});
  for (size_t port = 2; port < n.input_count(); ++port) n.Then(n.target(), {n.input(port)});
}

void Clip(NodeImport& n) {
  const auto bound = [&](std::string_view key, size_t port, double otherwise) {
    return n.opset() < 11 ? n.FloatScalar(n.Take(key, otherwise)) : n.optional(port);
  };
  Value* low = bound("min", 1, std::numeric_limits<float>::lowest());
  Value* high = bound("max", 2, std::numeric_limits<float>::max());
  if (low != nullptr && high != nullptr) {
    n.Emit(n.target(), {n.input(0), low, high});
  } else if (low != nullptr) {
    n.Emit("Maximum", {n.input(0), low});
  } else {
    n.Emit(high != nullptr ? "Minimum" : "Identity", {n.input(0), high});
  }
}

// Before opset 7, a vector of slopes had one for each channel.
void PRelu(NodeImport& n) {
  Value* slope = n.input(1);
  if (n.opset() < 7 && n.RankOf(slope) == 1) {
    Ints added;
    for (int64_t at = 1; at < n.RankOf(n.input(0)).value_or(0) - 1; ++at) added.push_back(at);
    slope = n.Helper("Unsqueeze", {slope}, {{"axes", added}});
  }
  n.Emit(n.target(), {n.input(0), slope});
}

void LeakyRelu(NodeImport& n) {
  n.Emit(n.target(), n.inputs(), {{"negative_slope", n.Take("alpha", double{0.01F})}});
}

void HardSigmoid(NodeImport& n) {
  n.Emit(n.target(), n.inputs(), {{"alpha", n.Take("alpha", double{0.2F})}});
}

void Swish(NodeImport& n) { n.Emit(n.target(), n.inputs(), {{"scale", n.Take("alpha", 1.0)}}); }

void Gelu(NodeImport& n) {
  const auto approximate = n.Take<std::string>("approximate", "none");
  if (approximate != "none" && approximate != "tanh") {
    n.Fail(Code::kUnsupported, "`approximate` must be none or tanh, not '{}'", approximate);
  }
  n.Emit(approximate == "none" ? "Gelu" : "GeluTanh", n.inputs());
}

void Softmax(NodeImport& n) {
  const bool flattens = n.opset() < 13;
  EmitSoftmax(n, n.input(0), n.TakeInt("axis", flattens ? 1 : -1), flattens);
}

Value* TakeAxes(NodeImport& n) {
  return n.Has("axes") ? n.IntList(n.Take<Ints>("axes")) : n.optional(1);
}

void OnnxReduction(NodeImport& n) { n.Emit(n.target(), {n.input(0), TakeAxes(n)}); }

// To the core reductions, no axes mean none.
void CoreReduction(NodeImport& n) {
  const bool noop = n.Take("noop_with_empty_axes", false);
  Value* axes = TakeAxes(n);
  if (axes == nullptr || n.TypeOf(axes).dims == Dims{0}) {
    axes = noop ? n.IntList({}) : n.AxesOf(n.input(0), false, DataType::kInt64);
  }
  n.Emit(n.target(), {n.input(0), axes}, {{"keep_dims", n.Take("keepdims", true)}});
}

void ArgExtreme(NodeImport& n) {
  const int64_t axis = n.TakeInt("axis", 0);
  n.Emit(n.target(), {n.input(0), n.IntScalar(axis)});
  if (n.Take("keepdims", true)) n.Then("Unsqueeze", {}, {{"axes", Ints{axis}}});
}

void TopK(NodeImport& n) {
  Value* k = n.opset() < 10 ? n.IntScalar(n.Take<int64_t>("k")) : n.input(1);
  n.Emit(n.target(), {n.input(0), k},
         {{"dim", n.TakeInt("axis", -1)}, {"indices_dtype", DataType::kInt64}});
}

void Einsum(NodeImport& n) {
  n.Emit(n.target(), n.inputs(), {{"N", static_cast<int64_t>(n.input_count())}});
}

bool MayDrop(NodeImport& n) {
  Value* training = n.optional(2);
  if (training == nullptr) return false;
  n.TypeOf(training);  // Inference follows its value.
  const Tensor* ratio = n.optional(1) != nullptr ? n.input(1)->constant() : nullptr;
  return training->elements() != Dims{0} &&
         (ratio == nullptr || ratio->ToFloats() != std::vector{0.0});
}

void Dropout(NodeImport& n) {
  if (MayDrop(n)) return n.Emit("TrainingDropout", n.inputs());
  for (const char* training : {"ratio", "seed", "is_test"}) n.Ignore(training);
  n.Emit(n.target(), {n.input(0), n.optional(1)});
  if (n.opset() < 10 && n.wants(1))
    n.SetResult(1, {n.Helper("CastLike", {n.result(1), n.input(0)})});
}

void Dft(NodeImport& n) {
  Value* axis = n.opset() < 20 ? n.IntScalar(n.TakeInt("axis", 1)) : n.optional(2);
  n.Emit(n.target(), {n.input(0), n.optional(1), axis});
}

void HammingWindow(NodeImport& n) {
  n.Emit(n.target(), n.inputs(),
         n.opset() < 29 ? Attrs{{"alpha", 25.0 / 46}, {"beta", 21.0 / 46}} : Attrs());
}

}  // namespace

void EmitSoftmax(NodeImport& n, Value* x, int64_t axis, bool flattens) {
  const auto emit = [&](Value* rows, int64_t along) {
    n.Emit(n.target(), {rows},
           n.target() == "Hardmax" ? Attrs{{"axis", along}} : Attrs{{"axes", Ints{along}}});
  };
  if (!flattens || axis == -1 || n.RankOf(x).value_or(-1) - 1 == axis) return emit(x, axis);
  emit(n.Helper("Flatten", {x}, {{"axis", axis}}), -1);
  ThenReshapeLike(n, x);
}

bool MayBeFloat16(const NodeImport& n, const Values& operands) {
  const DataType dtype = n.SharedType(operands);
  return dtype == DataType::kFloat16 || dtype == DataType::kUndefined;
}

void EmitWideGemm(NodeImport& n, Value* a, Value* b, Value* c, double alpha, double beta) {
  if (c == nullptr) c = n.Helper("CastLike", {n.IntScalar(0), a});
  n.Emit("GEMM", {a, b, c, n.FloatScalar(alpha), n.FloatScalar(beta)},
         {{"transpose_a", n.Take("transA", false)}, {"transpose_b", n.Take("transB", false)}});
}

void ImportGemm(NodeImport& n) {
  n.Ignore("broadcast");
  const double alpha = n.Take("alpha", 1.0);
  const double beta = n.Take("beta", 1.0);
  Value* c = beta == 0 ? nullptr : n.optional(2);
  const bool scales = alpha != 1 || (c != nullptr && beta != 1);
  if (scales && MayBeFloat16(n, {n.input(0), n.input(1), c}))
    return EmitWideGemm(n, n.input(0), n.input(1), c, alpha, beta);
  Attrs attrs = {{"transpose_x1", n.Take("transA", false)},
                 {"transpose_x2", n.Take("transB", false)}};
  // As in ONNX Runtime, on which a model that squeezes its batch of one relies. Opset 29 says
  // otherwise.
  if (n.opset() < 29 && n.RankOf(n.input(0)) != 2) attrs.emplace("_vector_is_row", true);
  n.Emit("MatMulV2", {n.input(0), n.input(1)}, std::move(attrs));
  if (scales) {
    n.Then("Muls", {}, {{"value", alpha}});
    if (c != nullptr) c = n.Helper("Muls", {c}, {{"value", beta}});
  }
  if (c != nullptr) n.Then("Add", {c});
}

namespace {

std::vector<Rule> MathRules() {
  return {
      {"Add", Broadcasting},
      {"Sub", Broadcasting},
      {"Mul", Broadcasting},
      {"Div", Broadcasting},
      {"Pow", Broadcasting},
      {"Equal", Broadcasting},
      {"Less", Broadcasting},
      {"Greater", Broadcasting},
      {"And", Broadcasting},
      {"Or", Broadcasting},
      {"Xor", Broadcasting},
      {"Max", Extreme},
      {"Min", Extreme},
      {"Clip", Clip},
      {"PRelu", PRelu},
      {"LeakyRelu", LeakyRelu},
      {"HardSigmoid", HardSigmoid},
      {"Swish", Swish},
      {"Gelu", Gelu},
      {"Softmax", Softmax},
      {"LogSoftmax", Softmax},
      {"Hardmax", Softmax},
      {"ReduceSum", CoreReduction},
      {"ReduceMean", CoreReduction},
      {"ReduceProd", CoreReduction},
      {"ReduceMax", CoreReduction},
      {"ReduceMin", CoreReduction},
      {"ReduceL1", OnnxReduction},
      {"ReduceL2", OnnxReduction},
      {"ReduceSumSquare", OnnxReduction},
      {"ReduceLogSum", OnnxReduction},
      {"ReduceLogSumExp", OnnxReduction},
      {"ArgMax", ArgExtreme},
      {"ArgMin", ArgExtreme},
      {"TopK", TopK},
      {"Gemm", ImportGemm},
      {"Einsum", Einsum},
      {"Dropout", Dropout},
      {"DFT", Dft},
      {"HammingWindow", HammingWindow},
  };
}

const ImportRules kRules(MathRules);

}  // namespace
}  // namespace ge::onnx
