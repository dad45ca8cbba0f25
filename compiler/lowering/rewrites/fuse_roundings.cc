// Keeps activations in bytes between the layers of a quantised network.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/core/spellings.h"
#include "compiler/lowering/rewrites/activations.h"

namespace ge {
namespace {

using rt2::ActivationKind;

const Node* SoleReader(const Value& value) {
  return value.uses().size() == 1 && value.uses()[0].port == 0 ? value.uses()[0].node : nullptr;
}

void Replace(CoreBuilder& builder, const Quantizer& quantizer, Value* unsigned_bytes) {
  Value& result = *quantizer.result;
  builder.graph().ReplaceUses(
      result, *AsType(builder, builder.Reshape(unsigned_bytes, result.dims()), result.dtype()));
}

// The uint8 that `quantizer` makes of `value`: the same bytes again if it only undoes their
// dequantisation.
Value* Requantized(CoreBuilder& builder, const Quantizer& quantizer, Value* value) {
  const std::optional<FixedDequantized> from = MatchFixedDequantized(builder, value);
  const rt2::Rounding& to = quantizer.rounding;
  const bool undoes = from && from->scale == quantizer.scale && from->zero == to.zero &&
                      to.least == 0 && to.most == UINT8_MAX &&
                      std::isfinite(from->scale * UINT8_MAX);
  return undoes ? AsUnsigned(builder, from->bytes) : quantizer.Apply(builder, value);
}

// Quantisation keeps the order of numbers, so it may come before an op that only selects them.
Value* QuantizedEarly(CoreBuilder& builder, const Quantizer& quantizer) {
  const Node& selection = quantizer.x->producer();
  const auto is_dequantized = [&](Value* input) {
    return MatchDequantized(builder, input).has_value();
  };
  // A window that lies wholly in the padding gives 0.
  const bool selects = selection.type() == "ConcatD" ||
                       (selection.type() == "MaxPool" && quantizer.rounding.least == 0);
  if (!selects || quantizer.x->uses().size() != 1 ||
      !std::ranges::all_of(selection.inputs(), is_dequantized)) {
    return Requantized(builder, quantizer, quantizer.x);
  }
  NodeSpec spec = CopyOf(selection);
  for (Value* input : selection.inputs())
    spec.inputs.push_back(Requantized(builder, quantizer, input));
  return builder.Add(std::move(spec))[0];
}

// Each quantiser is written anew to give uint8, so that those to int8 meet their readers as that.
void SimplifyQuantizers(CoreBuilder& builder) {
  for (const Node* division : FloatNodes(builder.graph(), "RealDiv")) {
    const std::optional<Quantizer> quantizer = MatchQuantizer(division);
    if (!quantizer) continue;
    Value* bytes = QuantizedEarly(builder, *quantizer);
    if (bytes != quantizer->result) Replace(builder, *quantizer, bytes);
  }
}

NodeSpec WithInputs(const Node& product) {
  NodeSpec spec = CopyOf(product);
  spec.inputs.assign(product.inputs().begin(), product.inputs().end());
  return spec;
}

void FuseRounding(CoreBuilder& builder, const Node& product) {
  const rt2::Activation activation = ActivationOf(product);
  const Node* reshape = OnlyReader(product.output(), "Reshape");
  std::optional<Quantizer> quantizer =
      MatchQuantizer(SoleReader(*(reshape != nullptr ? *reshape : product).output()));
  const bool clamps = activation.kind == ActivationKind::kClamp;
  if (!quantizer || HasOperands(product) || (!clamps && activation.kind != ActivationKind::kNone))
    return;
  if (clamps) quantizer->Clamp(activation.alpha, activation.beta);
  NodeSpec spec = WithInputs(product);
  Value* divisor = builder.Scalar(DataType::kFloat, quantizer->scale);
  for (Value** term : {&spec.inputs[kScales], &spec.inputs[kBias]}) {
    if (*term != nullptr && quantizer->scale != 1) *term = builder.Op("RealDiv", {*term, divisor});
  }
  SetActivation(spec.attrs, kActivation, {});
  SetRounding(spec.attrs, quantizer->rounding);
  quantizer->nodes.insert(quantizer->nodes.begin(), &product);
  Replace(builder, *quantizer,
          AddFused(builder, std::move(spec), product.output()->dims(), quantizer->nodes));
}

void FuseRoundings(CoreBuilder& builder) {
  const NodeId first_new = builder.graph().id_limit();
  for (const char* type : {"QuantizedConv", "QuantizedMatMul"}) {
    for (const Node* product : FloatNodes(builder.graph(), type)) FuseRounding(builder, *product);
  }
  if (builder.graph().id_limit() != first_new) CancelShifts(builder.graph());
}

// The quantiser that alone reads `value`, with any clamp between them taken in.
std::optional<Quantizer> QuantizerAfter(const Value& value) {
  const std::optional<ActivationMatch> clamp = MatchActivation(value);
  if (!clamp) return MatchQuantizer(SoleReader(value));
  std::optional<Quantizer> quantizer = MatchQuantizer(SoleReader(*clamp->result));
  if (!quantizer || clamp->activation.kind != ActivationKind::kClamp) return {};
  quantizer->Clamp(clamp->activation.alpha, clamp->activation.beta);
  quantizer->nodes.insert(quantizer->nodes.begin(), clamp->nodes.begin(), clamp->nodes.end());
  return quantizer;
}

// The product that can add a residual to `term` before anything else sees its result.
const Node* OpenProduct(CoreBuilder& builder, const FixedDequantized& term) {
  const Value* bytes = AsUnsigned(builder, term.bytes);
  const Node& product = bytes->producer();
  const bool open = term.exclusive && IsQuantized(product) && bytes->uses().size() == 1 &&
                    !HasOperands(product) && RoundingOf(product).zero == term.zero;
  return open ? &product : nullptr;
}

void FuseResidual(CoreBuilder& builder, const Node& add) {
  if (add.input(0)->dims() != add.input(1)->dims()) return;
  std::optional<FixedDequantized> own = MatchFixedDequantized(builder, add.input(0));
  std::optional<FixedDequantized> other = MatchFixedDequantized(builder, add.input(1));
  if (!own || !other) return;
  if (OpenProduct(builder, *own) == nullptr) std::swap(own, other);
  const Node* product = OpenProduct(builder, *own);
  std::optional<Quantizer> quantizer = QuantizerAfter(*add.output());
  if (product == nullptr || !quantizer) return;
  NodeSpec spec = WithInputs(*product);
  spec.inputs[kAddend] = AsUnsigned(builder, other->bytes);
  SetResidual(spec.attrs, {own->scale / quantizer->scale, other->scale / quantizer->scale,
                           other->zero, quantizer->rounding});
  quantizer->nodes.insert(quantizer->nodes.begin(), {product, &add});
  Replace(builder, *quantizer,
          AddFused(builder, std::move(spec), add.output()->dims(), quantizer->nodes));
}

void FuseResiduals(CoreBuilder& builder) {
  for (const Node* add : FloatNodes(builder.graph(), "Add")) FuseResidual(builder, *add);
}

// The first comes before the products are fused, and the others after their epilogues.
const CoreRewrite kQuantizers(4, SimplifyQuantizers);
const CoreRewrite kRoundings(45, FuseRoundings);
const CoreRewrite kResiduals(46, FuseResiduals);

}  // namespace
}  // namespace ge
