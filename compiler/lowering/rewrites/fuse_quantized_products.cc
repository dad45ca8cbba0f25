// Turns a product or convolution of dequantised bytes into one of the bytes themselves.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/core/spellings.h"
#include "compiler/lowering/evaluate.h"

namespace ge {
namespace {

// Within both limits, a sum that the model computes in floats cannot overflow int32.
constexpr int64_t kMostDepth = 32767;
constexpr double kGreatestOffset = 1 << 24;

bool IsSingle(const Value* value) { return value == nullptr || Product(value->dims()) == 1; }

class ProductFusion {
 public:
  ProductFusion(CoreBuilder& builder, const Node& product)
      : builder_(builder),
        product_(product),
        is_conv_(product.type() == "Conv"),
        result_(product.output()),
        sources_{&product} {}

  void Run() {
    if (!TakeWeights() || !TakeActivations()) return;
    TakeBias();
    if (result_->dtype() == DataType::kInt32) TakeOffsetsAndCast();
    if (result_->dtype() == DataType::kFloat) TakeOpenScale();
    NodeSpec spec = {.type = is_conv_ ? "QuantizedConv" : "QuantizedMatMul", .inputs = inputs_};
    if (is_conv_) spec.attrs = WindowAttrsOf(product_);
    spec.attrs["dtype"] = result_->dtype();
    builder_.graph().ReplaceUses(*result_,
                                 *AddFused(builder_, std::move(spec), result_->dims(), sources_));
  }

 private:
  size_t channel_axis() const { return is_conv_ ? 1 : result_->rank() - 1; }
  int64_t channels() const { return *result_->dims()[channel_axis()].constant(); }

  void Take(const Node& node) {
    sources_.push_back(&node);
    result_ = node.output();
  }

  // An integer product has its factors cast once more, and they have no scales.
  std::optional<Dequantized> Factor(size_t port) const {
    Value* factor = product_.input(port);
    if (factor->dtype() == DataType::kFloat) return MatchDequantized(builder_, factor);
    const Node* cast = MadeBy(factor, "Cast");
    if (cast == nullptr) return {};
    const std::optional<Dequantized> match = MatchDequantized(builder_, cast->input(0));
    return match && match->scale == nullptr ? match : std::nullopt;
  }

  // The numbers of a constant that has one for each channel or for all.
  std::vector<double> PerChannel(const Value* constant, double absent) const {
    std::vector<double> numbers =
        constant != nullptr ? ComputeConstant(*constant).ToFloats() : std::vector{absent};
    const double first = numbers[0];
    numbers.resize(channels(), first);
    return numbers;
  }

  Value* Vector(DataType dtype, const std::vector<double>& numbers) const {
    return builder_.Const(Tensor::FromFloats(dtype, {channels()}, numbers));
  }

  bool IsChannelConstant(const Value* value) const {
    return IsConstant(*value) && RunsAlong(*value, result_->dims(), channel_axis());
  }

  void ScaleBy(const Value* constant) {
    const std::vector<double> factors = PerChannel(constant, 1);
    std::vector<double> scales = PerChannel(inputs_[kScales], 1);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] *= factors[i];
    inputs_[kScales] = Vector(DataType::kFloat, scales);
  }

  bool TakeWeights() {
    const Value& weights = *product_.input(kWeights);
    if (!IsConstant(weights) || (!is_conv_ && weights.rank() != 2)) return false;
    const std::optional<Dequantized> w = Factor(kWeights);
    const int64_t count = *Product(weights.dims()).constant();
    if (!w || count == 0 || !result_->dims()[channel_axis()].is_constant()) return false;
    if (weights.dtype() == DataType::kFloat && count / channels() > kMostDepth) return false;
    for (const Value* parameter : {w->zero, w->scale}) {
      if (parameter != nullptr && !RunsAlong(*parameter, weights.dims(), is_conv_ ? 0 : 1))
        return false;
    }
    std::vector<double> zeros = PerChannel(w->zero, 0);
    for (double& zero : zeros) {
      zero += UnsignedShift(w->bytes->dtype()) + INT8_MIN;
      if (zero != std::clamp<double>(std::round(zero), INT8_MIN, INT8_MAX)) return false;
    }
    if (std::ranges::count(zeros, 0) != channels())
      inputs_[kWeightZeros] = Vector(DataType::kInt8, zeros);
    inputs_[kWeights] = is_conv_ ? w->bytes : builder_.Transpose(w->bytes, {1, 0});
    if (result_->dtype() == DataType::kFloat) ScaleBy(w->scale);
    return true;
  }

  // Null unless it is known to be a value of the bytes' type.
  Value* UnsignedZero(const Dequantized& x) const {
    const DataType dtype = x.bytes->dtype();
    if (const std::optional<double> number = x.zero != nullptr ? ScalarOf(x.zero) : 0) {
      const std::optional<int> zero = AsByte(number, dtype);
      return zero ? builder_.IntScalar(DataType::kUint8, *zero) : nullptr;
    }
    const Node* cast = MadeBy(x.zero, "Cast");
    if (cast == nullptr || cast->input(0)->dtype() != dtype) return nullptr;
    return AsUnsigned(builder_, builder_.Reshape(cast->input(0), {}));
  }

  bool TakeActivations() {
    const std::optional<Dequantized> x = Factor(kX);
    if (!x || !IsSingle(x->zero) || !IsSingle(x->scale)) return false;
    inputs_[kX] = AsUnsigned(builder_, x->bytes);
    inputs_[kXZero] = UnsignedZero(*x);
    if (x->scale != nullptr && IsConstant(*x->scale)) {
      ScaleBy(x->scale);
    } else if (x->scale != nullptr) {
      inputs_[kXScale] = builder_.Reshape(x->scale, {});
    }
    return inputs_[kXZero] != nullptr;
  }

  // A bias that was quantised with the scales of the sums is added to them, and rounds no more.
  void TakeBias() {
    Value* bias = inputs_[kBias] = product_.input(kBias);
    if (bias == nullptr || !IsConstant(*bias) || inputs_[kXScale] != nullptr) return;
    const std::vector<double> scales = PerChannel(inputs_[kScales], 1);
    std::vector<double> offsets = PerChannel(bias, 0);
    for (size_t i = 0; i < offsets.size(); ++i) {
      const double whole = std::round(offsets[i] / scales[i]);
      if (!(std::abs(whole) <= kGreatestOffset) ||
          static_cast<float>(whole * scales[i]) != offsets[i])
        return;
      offsets[i] = whole;
    }
    inputs_[kOffsets] = Vector(DataType::kInt32, offsets);
    inputs_[kBias] = nullptr;
  }

  void TakeOffsetsAndCast() {
    const Node* add = OnlyReader(result_, "Add");
    if (add != nullptr && IsChannelConstant(OtherInput(*add, result_))) {
      inputs_[kOffsets] = Vector(DataType::kInt32, PerChannel(OtherInput(*add, result_), 0));
      Take(*add);
    }
    const Node* cast = OnlyReader(result_, "Cast");
    if (cast == nullptr || cast->output()->dtype() != DataType::kFloat) return;
    Take(*cast);
    ScaleBy(nullptr);
  }

  // Dynamic quantisation multiplies by the scale of x times those of the weights.
  void TakeOpenScale() {
    const Node* scaling = OnlyReader(result_, "Mul");
    if (scaling == nullptr || inputs_[kXScale] != nullptr || inputs_[kBias] != nullptr) return;
    Value* open = OtherInput(*scaling, result_);
    if (IsConstant(*open) || !RunsAlong(*open, result_->dims(), channel_axis())) return;
    const Value* fixed = nullptr;
    if (const Node* both = MadeBy(open, "Mul")) {
      const size_t port = IsConstant(*both->input(0)) ? 0 : 1;
      if (IsConstant(*both->input(port))) {
        fixed = both->input(port);
        open = both->input(1 - port);
      }
    }
    if (!IsSingle(open)) return;
    ScaleBy(fixed);
    inputs_[kXScale] = builder_.Reshape(open, {});
    Take(*scaling);
  }

  CoreBuilder& builder_;
  const Node& product_;
  bool is_conv_;
  std::vector<Value*> inputs_ = std::vector<Value*>(kQuantizedPorts);
  Value* result_;  // What the fused node computes so far.
  std::vector<const Node*> sources_;
};

void FuseQuantizedProducts(CoreBuilder& builder) {
  for (const Node* node : builder.graph().Nodes()) {
    const std::string& type = node->type();
    if (type != "Conv" && type != "BatchMatMulV2" && type != "MatMulInt16") continue;
    const DataType dtype = node->output()->dtype();
    if ((dtype == DataType::kFloat || dtype == DataType::kInt32) && !IsConstant(*node->output()))
      ProductFusion(builder, *node).Run();
  }
}

const CoreRewrite kRewrite(5, FuseQuantizedProducts);

}  // namespace
}  // namespace ge
