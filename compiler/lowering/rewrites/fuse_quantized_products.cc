// Turns a product or convolution of dequantised bytes into one of the bytes themselves.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/rewrites/product_tail.h"
#include "compiler/lowering/rewrites/quantizers.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

// Within both limits, a sum that the model computes in floats cannot overflow int32.
constexpr int64_t kMaxDepth = 32767;
constexpr double kMaxOffset = 1 << 24;

using PerChannel = std::vector<double>;  // Empty where the fused op has no such input.

struct QuantizedProduct : ProductTail {
  using ProductTail::ProductTail;

  Dequantized x;
  Dequantized weights;
  int x_zero = 0;                   // With the shift to uint8.
  Value* runtime_x_zero = nullptr;  // In its place, without the shift.
  Value* runtime_x_scale = nullptr;
  Value* bias = nullptr;
  PerChannel weight_zeros;
  PerChannel offsets;
  PerChannel scales;
};

bool IsSingle(const Value* value) { return value == nullptr || Product(value->dims()) == 1; }

// An integer product has its factors cast once more, and they have no scales.
std::optional<Dequantized> MatchFactor(Value* factor) {
  if (factor->dtype() == DataType::kFloat) return MatchDequantized(factor);
  const Node* cast = MadeBy(factor, "Cast");
  if (cast == nullptr) return {};
  const std::optional<Dequantized> match = MatchDequantized(cast->input(0));
  return match && match->scale == nullptr ? match : std::nullopt;
}

class ProductMatcher {
 public:
  ProductMatcher(const Node& product, const ConstantEvaluator& evaluator)
      : product_(product), evaluator_(evaluator), match_(product) {}

  Matched<QuantizedProduct> Match() {
    if (dtype() != DataType::kFloat && dtype() != DataType::kInt32) return kNoCandidate;
    const std::optional<Dequantized> x = MatchFactor(product_.input(kX));
    const std::optional<Dequantized> weights = MatchFactor(product_.input(kWeights));
    if (!x && !weights) return kNoCandidate;
    if (!x)
      return Decline{&product_, "its weights are dequantised from 8 bits, but its input is not"};
    if (!weights)
      return Decline{&product_, "its input is dequantised from 8 bits, but its weights are not"};
    match_.x = *x;
    match_.weights = *weights;
    if (const Decline decline = TakeWeights()) return decline;
    if (const Decline decline = TakeInput()) return decline;
    TakeBias();
    if (dtype() == DataType::kInt32) TakeOffsetsAndCast();
    if (dtype() == DataType::kFloat) TakeRuntimeScale();
    return std::move(match_);
  }

 private:
  DataType dtype() const { return match_.result()->dtype(); }

  // The numbers of a constant that has one for each channel or for all.
  PerChannel NumbersOf(const Value* constant, double absent) const {
    PerChannel numbers =
        constant != nullptr ? evaluator_.compute(*constant).ToFloats() : std::vector{absent};
    const double first = numbers[0];
    numbers.resize(*match_.channels().constant(), first);
    return numbers;
  }

  void ScaleBy(const Value* constant) {
    const PerChannel factors = NumbersOf(constant, 1);
    match_.scales.resize(factors.size(), 1);
    for (size_t i = 0; i < factors.size(); ++i)
      match_.scales[i] = static_cast<float>(match_.scales[i] * factors[i]);
  }

  Decline TakeWeights() {
    const Value& floats = *product_.input(kWeights);
    const Dequantized& weights = match_.weights;
    if (!IsConstant(floats)) return {&product_, "its second factor is not a constant"};
    if (!IsConv(product_) && floats.rank() != 2)
      return {&product_, "its weights {} are not one matrix", {&floats}};
    const int64_t count = *Product(floats.dims()).constant();
    if (count == 0 || !match_.channels().is_constant()) return {&product_, "its weights are empty"};
    const int64_t depth = count / *match_.channels().constant();
    if (floats.dtype() == DataType::kFloat && depth > kMaxDepth) {
      return {&product_,
              "it sums {} terms, and more than {} could overflow 32 bits",
              {depth, kMaxDepth}};
    }
    const size_t axis = weights.SourceAxis(IsConv(product_) ? 0 : 1);
    for (const Value* parameter : {weights.zero, weights.scale}) {
      if (parameter != nullptr && !RunsAlong(*parameter, weights.bytes->dims(), axis)) {
        return {&product_,
                "the scales or zero points {} of its weights {} vary within an output channel",
                {parameter, weights.bytes}};
      }
    }
    PerChannel zeros = NumbersOf(weights.zero, 0);
    for (double& zero : zeros) {
      zero += UnsignedShift(weights.bytes->dtype()) + INT8_MIN;
      if (zero != std::clamp<double>(std::round(zero), INT8_MIN, INT8_MAX))
        return {&product_, "a zero point of its weights is no value of their type"};
    }
    if (std::ranges::count(zeros, 0) != std::ssize(zeros)) match_.weight_zeros = std::move(zeros);
    if (dtype() == DataType::kFloat) ScaleBy(weights.scale);
    return {};
  }

  Decline TakeInput() {
    const Dequantized& x = match_.x;
    if (!IsSingle(x.zero) || !IsSingle(x.scale))
      return {&product_, "its input has more than one scale or zero point"};
    const std::optional<double> zero = x.zero != nullptr ? ScalarOf(x.zero) : 0;
    const Node* cast = MadeBy(x.zero, "Cast");
    if (const std::optional<int> byte = AsByte(zero, x.bytes->dtype())) {
      match_.x_zero = *byte;
    } else if (cast != nullptr && cast->input(0)->dtype() == x.bytes->dtype()) {
      match_.runtime_x_zero = cast->input(0);
    } else {
      return {&product_, "the zero point of its input is no value of the input's type"};
    }
    if (x.scale != nullptr && IsConstant(*x.scale)) {
      ScaleBy(x.scale);
    } else {
      match_.runtime_x_scale = x.scale;
    }
    return {};
  }

  // A bias that was quantised with the scales of the sums is added to them, and rounds no more.
  void TakeBias() {
    const Value* bias = match_.bias = product_.input(kBias);
    if (bias == nullptr || !IsConstant(*bias) || match_.runtime_x_scale != nullptr) return;
    PerChannel offsets = NumbersOf(bias, 0);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const double scale = match_.scales.empty() ? 1 : match_.scales[i];
      const double whole = std::round(offsets[i] / scale);
      if (!(std::abs(whole) <= kMaxOffset) || static_cast<float>(whole * scale) != offsets[i])
        return;
      offsets[i] = whole;
    }
    match_.offsets = std::move(offsets);
    match_.bias = nullptr;
  }

  void TakeOffsetsAndCast() {
    if (const Value* offsets = match_.TakeBias()) match_.offsets = NumbersOf(offsets, 0);
    const Node* cast = OnlyReader(match_.result(), "Cast");
    if (cast == nullptr || cast->output()->dtype() != DataType::kFloat) return;
    match_.nodes.push_back(cast);
    ScaleBy(nullptr);
  }

  // Dynamic quantisation multiplies by the scale of x times those of the weights.
  void TakeRuntimeScale() {
    const Value* result = match_.result();
    const Node* scaling = OnlyReader(result, "Mul");
    if (scaling == nullptr || match_.runtime_x_scale != nullptr || match_.bias != nullptr) return;
    Value* scale = OtherInput(*scaling, result);
    if (IsConstant(*scale) || !RunsAlong(*scale, result->dims(), match_.channel_axis())) return;
    const Value* constant = nullptr;
    if (const Node* both = MadeBy(scale, "Mul")) {
      const size_t port = IsConstant(*both->input(0)) ? 0 : 1;
      if (IsConstant(*both->input(port))) {
        constant = both->input(port);
        scale = both->input(1 - port);
      }
    }
    if (!IsSingle(scale)) return;
    ScaleBy(constant);
    match_.runtime_x_scale = scale;
    match_.nodes.push_back(scaling);
  }

  const Node& product_;
  const ConstantEvaluator& evaluator_;
  QuantizedProduct match_;
};

void ApplyQuantizedProduct(CoreBuilder& builder, const QuantizedProduct& match) {
  const auto vector = [&](DataType dtype, const PerChannel& numbers) {
    if (numbers.empty()) return static_cast<Value*>(nullptr);
    return builder.Const(Tensor::FromFloats(dtype, {std::ssize(numbers)}, numbers));
  };
  const bool is_conv = IsConv(match.product());
  NodeSpec spec = {.type = is_conv ? "QuantizedConv" : "QuantizedMatMul",
                   .inputs = std::vector<Value*>(kQuantizedPorts),
                   .attrs = is_conv ? WindowAttrsOf(match.product()) : Attrs()};
  spec.attrs["dtype"] = match.result()->dtype();
  std::vector<Value*>& inputs = spec.inputs;
  Value* weights = match.weights.ViewedConstant(builder);
  inputs[kWeights] = is_conv ? weights : builder.Transpose(weights, {1, 0});
  inputs[kX] = match.x.ViewedUnsigned(builder);
  inputs[kBias] = match.bias;
  inputs[kXZero] = match.runtime_x_zero != nullptr
                       ? AsUnsigned(builder, builder.Reshape(match.runtime_x_zero, {}))
                       : builder.IntScalar(DataType::kUint8, match.x_zero);
  if (match.runtime_x_scale != nullptr)
    inputs[kXScale] = builder.Reshape(match.runtime_x_scale, {});
  inputs[kOffsets] = vector(DataType::kInt32, match.offsets);
  inputs[kWeightZeros] = vector(DataType::kInt8, match.weight_zeros);
  inputs[kScales] = vector(DataType::kFloat, match.scales);
  match.Replace(builder, std::move(spec));
}

}  // namespace

void FuseQuantizedProducts(RewriteRun& run) {
  const auto match = [&](const Node& product) {
    return ProductMatcher(product, run.evaluator()).Match();
  };
  run.ForEach({"Conv", "BatchMatMulV2", "MatMulInt16"}, match, ApplyQuantizedProduct);
}

}  // namespace ge
