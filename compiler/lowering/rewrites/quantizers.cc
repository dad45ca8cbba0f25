#include "compiler/lowering/rewrites/quantizers.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <utility>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/activations.h"

namespace ge {
namespace {

constexpr size_t kMaxViews = 4;

bool IsPositiveScale(std::optional<double> scale) {
  return scale && *scale > 0 && std::isnormal(static_cast<float>(*scale));
}

bool IsScalar(const Value* parameter) { return parameter == nullptr || parameter->rank() == 0; }

// The general block has views that the usual one drops as idle, and must fuse the same products.
// A Gather is no view, but it too only moves elements, as in a Resize to the nearest.
bool IsView(const Node& node) {
  if (node.Is("Transpose") || node.Is("Reshape")) return true;
  const bool selects = node.Is("BroadcastTo") || node.Is("Window") || node.Is("GatherV2");
  return selects && !IsConstant(*node.input(0));
}

Value* Viewed(Builder& builder, Value* value, const std::vector<const Node*>& views) {
  for (const Node* view : views) {
    NodeSpec spec = WithInputs(*view);
    spec.inputs[0] = value;
    value = builder.Add(std::move(spec))[0];
  }
  return value;
}

// Moves `value` back to the first operand of its producer, if that has the same dims.
const Node* StepBack(Value*& value, std::string_view type, Dequantized& match) {
  const Node* node = MadeBy(value, type);
  if (node == nullptr || node->input(0)->dims() != value->dims()) return nullptr;
  value = node->input(0);
  match.exclusive = match.exclusive && value->uses().size() == 1;
  return node;
}

std::optional<Dequantized> MatchUnviewed(Value* value) {
  Dequantized match = {.exclusive = value->uses().size() == 1};
  if (value->dtype() != DataType::kFloat) return {};
  if (const Node* scaling = StepBack(value, "Mul", match)) match.scale = scaling->input(1);
  if (const Node* centring = StepBack(value, "Sub", match)) match.zero = centring->input(1);
  if (StepBack(value, "Cast", match) == nullptr || !HoldsBytes(*value)) return {};
  match.bytes = value;
  return match;
}

// Follows the nodes of a quantiser, each of which is the only reader of the one before it.
class QuantizerWalk {
 public:
  explicit QuantizerWalk(const Node* first) : next_(first) {}

  const std::vector<const Node*>& nodes() const { return nodes_; }

  bool Take(std::string_view type) {
    if (next_ == nullptr || next_->type() != type ||
        next_->input(0)->dims() != next_->output()->dims())
      return false;
    const auto& uses = next_->output()->uses();
    nodes_.push_back(next_);
    next_ = uses.size() == 1 && uses[0].port == 0 ? uses[0].node : nullptr;
    return true;
  }

  // The second operand. If no such node is next, `otherwise`.
  std::optional<double> TakeNumber(std::string_view type, std::optional<double> otherwise = {}) {
    return Take(type) ? ScalarOf(nodes_.back()->input(1)) : otherwise;
  }

 private:
  const Node* next_;
  std::vector<const Node*> nodes_;
};

}  // namespace

size_t Dequantized::SourceAxis(size_t axis) const {
  const bool transposed = views.size() == 1 && views[0]->Is("Transpose");
  return transposed ? AxesIn(*views[0]->input(1), bytes->rank())[axis] : axis;
}

Value* Dequantized::ViewedConstant(Builder& builder) const { return Viewed(builder, bytes, views); }

Value* Dequantized::ViewedUnsigned(Builder& builder) const {
  return Viewed(builder, AsUnsigned(builder, bytes), views);
}

std::optional<Dequantized> MatchDequantized(Value* value) {
  std::vector<const Node*> views;
  for (; views.size() < kMaxViews && IsView(value->producer()); value = views.front()->input(0))
    views.insert(views.begin(), &value->producer());
  std::optional<Dequantized> match = MatchUnviewed(value);
  if (!match || views.empty()) return match;
  const bool keeps_axes = views.size() == 1 && views[0]->Is("Transpose");
  if (!keeps_axes && !(IsScalar(match->zero) && IsScalar(match->scale))) return {};
  match->views = std::move(views);
  match->exclusive = false;
  return match;
}

std::optional<PerTensorDequantized> MatchPerTensorDequantized(Value* value) {
  std::optional<Dequantized> match = MatchDequantized(value);
  if (!match) return {};
  const std::optional<int> zero =
      AsByte(match->zero != nullptr ? ScalarOf(match->zero) : 0, match->bytes->dtype());
  const std::optional<double> scale = match->scale != nullptr ? ScalarOf(match->scale) : 1;
  if (!zero || !IsPositiveScale(scale)) return {};
  return PerTensorDequantized{*std::move(match), *zero, static_cast<float>(*scale)};
}

// Rounding keeps the order of numbers, so it turns bounds into bounds.
void Quantizer::Clamp(float low, float high) {
  rounding = {rounding.zero, Round(low), Round(high)};
}

int Quantizer::Round(float value) const {
  const float whole = std::nearbyint(value / scale) + rounding.zero;
  if (std::isnan(whole)) return rounding.least;
  return static_cast<int>(std::clamp<float>(whole, rounding.least, rounding.most));
}

Value* Quantizer::Apply(Builder& builder, Value* other) const {
  const auto then = [&](const char* type, std::optional<double> number, Attrs attrs = {}) {
    NodeSpec spec = {
        .type = type, .inputs = {other}, .attrs = std::move(attrs), .name = nodes.back()->name()};
    if (number) spec.inputs.push_back(builder.Scalar(DataType::kFloat, *number));
    other = builder.Add(std::move(spec))[0];
  };
  then("RealDiv", scale);
  then("Round", {});
  then("Add", rounding.zero);
  then("Maximum", rounding.least);
  then("Minimum", rounding.most);
  then("Cast", {}, {{"dst_type", DataType::kUint8}});
  return other;
}

void Quantizer::Replace(Builder& builder, Value* unsigned_bytes) const {
  builder.graph().ReplaceUses(
      *result, *AsType(builder, builder.Reshape(unsigned_bytes, result->dims()), result->dtype()));
}

Matched<Quantizer> MatchQuantizer(const Node* first) {
  QuantizerWalk walk(first);
  const std::optional<double> scale = walk.TakeNumber("RealDiv", 1);
  if (!walk.Take("Round")) return kNoCandidate;
  const std::optional<double> zero = walk.TakeNumber("Add", 0);
  walk.Take("Round");
  const std::optional<double> least = walk.TakeNumber("Maximum");
  const std::optional<double> most = walk.TakeNumber("Minimum");
  if (!least || !most || !walk.Take("Cast")) return kNoCandidate;
  const Node* last = walk.nodes().back();
  Value* result = last->output();
  if (first->input(0)->dtype() != DataType::kFloat) return NotFloat32(*first);
  if (!HoldsBytes(*result))
    return Decline{last, "it quantises to {}, and only 8 bits are fused", {result->dtype()}};
  if (!IsPositiveScale(scale))
    return Decline{first, "its scale is not one positive constant for the whole tensor"};
  const auto byte = [&](std::optional<double> number) { return AsByte(number, result->dtype()); };
  if (!byte(zero) || !byte(least) || !byte(most) || *least > *most)
    return Decline{last, "its zero point is not one constant of its type"};
  return Quantizer{first->input(0),
                   static_cast<float>(*scale),
                   {*byte(zero), *byte(least), *byte(most)},
                   result,
                   walk.nodes()};
}

Matched<Quantizer> MatchQuantizerOf(const Value& value) {
  for (const Use& use : value.uses()) {
    Matched<Quantizer> quantizer = MatchQuantizer(use.port == 0 ? use.node : nullptr);
    if (quantizer && value.uses().size() != 1) return AlsoRead(value, use.node);
    if (quantizer || quantizer.decline()) return quantizer;
  }
  return kNoCandidate;
}

Matched<Quantizer> MatchQuantizerAfter(const Node& node) {
  const std::optional<ActivationMatch> clamp = MatchActivation(*node.output());
  Matched<Quantizer> quantizer = MatchQuantizerOf(clamp ? *clamp->result : *node.output());
  if (!quantizer && !quantizer.decline())
    return Decline{&node, "its result is not quantised again"};
  if (!quantizer || !clamp) return quantizer;
  if (clamp->activation.kind != rt2::ActivationKind::kClamp)
    return Decline{&node, "an activation other than Relu or Clip follows it"};
  quantizer->Clamp(clamp->activation.alpha, clamp->activation.beta);
  quantizer->nodes.insert(quantizer->nodes.begin(), clamp->nodes.begin(), clamp->nodes.end());
  return quantizer;
}

// The terms are added before their zero points are subtracted, so each must be small enough to
// leave the other its fraction of a step.
Decline WhyNoByteSum(const Node& sum, float first_scale, float second_scale,
                     const Quantizer& result) {
  constexpr float kGreatestRatio = 1024;
  if (std::max(first_scale, second_scale) / result.scale > kGreatestRatio ||
      std::min(first_scale, second_scale) / result.scale == 0)
    return {&sum, "the scale of its result is too far from those of its terms"};
  return {};
}

}  // namespace ge
