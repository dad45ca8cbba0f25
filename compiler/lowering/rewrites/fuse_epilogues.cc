// Moves what follows a product or convolution into it: constant scales into the weights (or into
// the scales of quantised ones), and then bias, residual, activation and gate into the epilogue.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/lowering/rewrites/activations.h"
#include "compiler/lowering/rewrites/exact_sums.h"

namespace ge {
namespace {

class EpilogueFusion {
 public:
  EpilogueFusion(CoreBuilder& builder, const Node& product)
      : builder_(builder),
        product_(product),
        is_conv_(product.type().ends_with("Conv")),
        is_quantized_(IsQuantized(product)),
        inputs_(product.inputs().begin(), product.inputs().end()),
        result_(product.output()),
        sources_{&product} {
    inputs_.resize(std::max<size_t>(inputs_.size(), kAfter + 1));
  }

  void Run() {
    while (TakeReshape() || TakeScale() || TakeBias()) {
    }
    const bool takes_operands = !is_conv_ || is_quantized_ || !IsDepthwise(product_);
    if (takes_operands) inputs_[kAddend] = TakeOperand("Add");
    TakeActivation();
    if (takes_operands) {
      inputs_[kAfter] = TakeOperand("Mul");
      gate_ = inputs_[kAfter] != nullptr;
      if (!gate_) inputs_[kAfter] = TakeOperand("Add");
    }
    Replace();
  }

 private:
  const Dims& dims() const { return product_.output()->dims(); }
  size_t channel_axis() const { return is_conv_ ? 1 : result_->rank() - 1; }
  Expr channels() const { return result_->dims()[channel_axis()]; }

  void Take(const Node& node) {
    sources_.push_back(&node);
    result_ = node.output();
  }

  // Exporters flatten the rows for Gemm, and restore them before the activation.
  bool TakeReshape() {
    const Node* reshape = is_conv_ ? nullptr : OnlyReader(result_, "Reshape");
    if (reshape == nullptr || reshape->output()->rank() == 0 ||
        reshape->output()->dims().back() != channels())
      return false;
    Take(*reshape);
    return true;
  }

  // The other operand of `node`, if it is a constant with one value for each channel or for all.
  Value* ChannelConstant(const Node* node) const {
    if (node == nullptr || !channels().is_constant()) return nullptr;
    Value* operand = OtherInput(*node, result_);
    return IsConstant(*operand) && RunsAlong(*operand, result_->dims(), channel_axis()) ? operand
                                                                                        : nullptr;
  }

  Value* AsVector(Value* constant) const {
    return builder_.BroadcastTo(builder_.Reshape(constant, {Product(constant->dims())}),
                                {channels()});
  }

  // A box filter's sum, divided by 9 and rounded down, is not a sum of ninths rounded down.
  bool WouldSpoilExactSums(const std::vector<double>& scales) {
    const auto is_power_of_two = [](double value) {
      return std::abs(std::scalbn(value, -std::ilogb(value))) == 1;
    };
    if (is_quantized_ || std::ranges::all_of(scales, is_power_of_two)) return false;
    if (!exact_sums_) exact_sums_ = IsMadeOfSmallIntegers(*product_.input(kWeights));
    return *exact_sums_;
  }

  bool TakeScale() {
    const Node* node = OnlyReader(result_, "Mul");
    if (node == nullptr) node = OnlyReader(result_, "RealDiv");
    Value* scale = ChannelConstant(node);
    Value*& weights = inputs_[is_quantized_ ? size_t{kScales} : size_t{kWeights}];
    if (scale == nullptr || !IsConstant(*weights) ||
        (node->type() == "RealDiv" && node->input(0) != result_))
      return false;
    // An extreme scale could overflow or flush the weights, though not the result.
    const auto moderate = [](double value) {
      return std::abs(value) > 1e-12 && std::abs(value) < 1e12;
    };
    const std::vector<double> scales = ComputeConstant(*scale).ToFloats();
    if (!std::ranges::all_of(scales, moderate) || WouldSpoilExactSums(scales)) return false;

    Dims along_outputs(weights->rank(), 1);
    (is_conv_ ? along_outputs.front() : along_outputs.back()) = Product(scale->dims());
    weights = builder_.Op(node->type(), {weights, builder_.Reshape(scale, along_outputs)});
    if (Value*& bias = inputs_[kBias]) bias = builder_.Op(node->type(), {bias, AsVector(scale)});
    Take(*node);
    return true;
  }

  bool TakeBias() {
    const Node* add = OnlyReader(result_, "Add");
    Value* shift = ChannelConstant(add);
    if (shift == nullptr) return false;
    Value*& bias = inputs_[kBias];
    bias = bias == nullptr ? AsVector(shift) : builder_.Op("Add", {bias, AsVector(shift)});
    Take(*add);
    return true;
  }

  Value* TakeOperand(std::string_view type) {
    const Node* node = OnlyReader(result_, type);
    if (node == nullptr) return nullptr;
    Value* operand = OtherInput(*node, result_);
    if (operand->dims() != result_->dims()) return nullptr;
    Take(*node);
    return builder_.Reshape(operand, dims());
  }

  void TakeActivation() {
    const std::optional<ActivationMatch> match = MatchActivation(*result_);
    if (!match) return;
    activation_ = match->activation;
    for (const Node* node : match->nodes) Take(*node);
  }

  void Replace() {
    NodeSpec spec = {.type = is_conv_ ? "FusedConv" : "FusedMatMul", .inputs = inputs_};
    if (is_quantized_) spec.type = product_.type();
    if (is_conv_) spec.attrs = WindowAttrsOf(product_);
    SetActivation(spec.attrs, kActivation, activation_);
    spec.attrs["gate"] = gate_;
    Value* fused = AddFused(builder_, std::move(spec), dims(), sources_);
    builder_.graph().ReplaceUses(*result_, *builder_.Reshape(fused, result_->dims()));
  }

  CoreBuilder& builder_;
  const Node& product_;
  bool is_conv_;
  bool is_quantized_;
  std::vector<Value*> inputs_;
  rt2::Activation activation_;
  bool gate_ = false;
  std::optional<bool> exact_sums_;  // Once it matters.
  Value* result_;                   // What the fused node computes so far.
  std::vector<const Node*> sources_;
};

void FuseEpilogues(CoreBuilder& builder) {
  for (const char* type : {"QuantizedConv", "QuantizedMatMul", "Conv", "BatchMatMulV2"}) {
    VisitEach(FloatNodes(builder.graph(), type),
              [&](const Node& product) { EpilogueFusion(builder, product).Run(); });
  }
}

const CoreRewrite kRewrite(40, FuseEpilogues);

}  // namespace
}  // namespace ge
