// Has a quantised product give bytes, so that no floats lie between the layers of a network.
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/rewrites/quantizers.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

using rt2::ActivationKind;

struct Requantization {
  std::vector<const Node*> nodes;  // From the product on.
  Quantizer quantizer;
  bool keeps_epilogue = false;  // Whether more than a clamp comes before the quantiser.
  std::optional<PerTensorDequantized> addend;
};

Matched<Requantization> MatchRequantization(const Node& product) {
  if (product.output()->dtype() != DataType::kFloat) return kNoCandidate;
  const Node* reshape = OnlyReader(product.output(), "Reshape");
  Matched<Quantizer> quantizer =
      MatchQuantizerOf(*(reshape != nullptr ? *reshape : product).output());
  if (!quantizer) return quantizer.decline();
  const rt2::Activation activation = ActivationOf(product);
  std::optional<PerTensorDequantized> addend;
  if (product.input(kAddend) != nullptr) addend = MatchPerTensorDequantized(product.input(kAddend));
  if (addend && !std::isfinite(addend->scale / quantizer->scale)) addend.reset();
  const bool keeps_epilogue =
      (product.input(kAddend) != nullptr && !addend) || product.input(kAfter) != nullptr ||
      (activation.kind != ActivationKind::kNone && activation.kind != ActivationKind::kClamp);
  if (!keeps_epilogue && activation.kind == ActivationKind::kClamp)
    quantizer->Clamp(activation.alpha, activation.beta);
  Requantization match = {quantizer->nodes, *quantizer, keeps_epilogue, std::move(addend)};
  match.nodes.insert(match.nodes.begin(), &product);
  return match;
}

void ApplyRequantization(CoreBuilder& builder, const Requantization& match) {
  const Node& product = *match.nodes.front();
  const Quantizer& quantizer = match.quantizer;
  NodeSpec spec = WithInputs(product);
  if (match.keeps_epilogue) {
    spec.attrs["divisor"] = double{quantizer.scale};
  } else {
    Value* divisor = builder.Scalar(DataType::kFloat, quantizer.scale);
    for (Value** term : {&spec.inputs[kScales], &spec.inputs[kBias]}) {
      if (*term != nullptr && quantizer.scale != 1) *term = builder.Op("RealDiv", {*term, divisor});
    }
    SetActivation(spec.attrs, kActivation, {});
    if (const auto& addend = match.addend) {
      spec.inputs[kAddend] = addend->source.ViewedUnsigned(builder);
      SetResidual(spec.attrs, {.scale = addend->scale / quantizer.scale, .zero = addend->zero});
    }
  }
  SetRounding(spec.attrs, quantizer.rounding);
  quantizer.Replace(builder,
                    AddFused(builder, std::move(spec), product.output()->dims(), match.nodes));
}

struct QuantizedSum {
  std::vector<const Node*> nodes;  // The product, the Add, and then the quantiser's.
  PerTensorDequantized own;        // The product's term.
  PerTensorDequantized other;
  Quantizer quantizer;
};

// The product that can add a residual to `term` before anything else sees its result.
Matched<const Node*> MatchProductOf(const PerTensorDequantized& term) {
  const Value* bytes = FindUnsigned(term.source.bytes);
  if (bytes == nullptr || !IsQuantized(bytes->producer())) return kNoCandidate;
  const Node& product = bytes->producer();
  if (!term.source.exclusive || bytes->uses().size() != 1)
    return Decline{&product, "its result is reshaped before the sum, or also read without it"};
  if (HasOperands(product)) return Decline{&product, "it adds a residual already"};
  if (DivisorOf(product) != 0)
    return Decline{&product, "it applies an activation to floats before it rounds"};
  if (TableOf(product).empty() && RoundingOf(product).zero != term.zero)
    return Decline{&product, "its result is quantised and dequantised with unequal zero points"};
  return &product;
}

Matched<QuantizedSum> MatchQuantizedSum(const Node& add) {
  std::optional<PerTensorDequantized> own = MatchPerTensorDequantized(add.input(0));
  if (!own) return kNoCandidate;
  std::optional<PerTensorDequantized> other = MatchPerTensorDequantized(add.input(1));
  if (!other) return kNoCandidate;
  Matched<const Node*> product = MatchProductOf(*own);
  if (!product) {
    const Decline first = product.decline();
    std::swap(own, other);
    product = MatchProductOf(*own);
    if (!product) return first ? first : product.decline();
  }
  // A bias that is quantised by itself is a residual whose rows are all one.
  const Dims& dims = add.output()->dims();
  const bool is_bias =
      IsConstant(*other->source.bytes) && other->source.views.empty() &&
      (*product)->output()->dims() == dims &&
      RunsAlong(*other->source.bytes, dims, IsConv(**product) ? 1 : dims.size() - 1);
  if (add.input(0)->dims() != add.input(1)->dims() && !is_bias)
    return Decline{&add, "its terms {} and {} differ in shape", {add.input(0), add.input(1)}};
  const Matched<Quantizer> quantizer = MatchQuantizerAfter(add);
  if (!quantizer) return quantizer.decline();
  if (const Decline decline = WhyNoByteSum(add, own->scale, other->scale, *quantizer))
    return decline;
  QuantizedSum match = {quantizer->nodes, *std::move(own), *std::move(other), *quantizer};
  match.nodes.insert(match.nodes.begin(), {*product, &add});
  return match;
}

void ApplyQuantizedSum(CoreBuilder& builder, const QuantizedSum& match) {
  const auto& [nodes, own, other, quantizer] = match;
  NodeSpec spec = WithInputs(*nodes[0]);
  spec.inputs[kAddend] =
      builder.BroadcastTo(other.source.ViewedUnsigned(builder), nodes[1]->output()->dims());
  SetResidual(spec.attrs, {own.scale / quantizer.scale, other.scale / quantizer.scale, other.zero,
                           quantizer.rounding, own.zero});
  quantizer.Replace(builder, AddFused(builder, std::move(spec), nodes[1]->output()->dims(), nodes));
}

}  // namespace

void FuseRequantization(RewriteRun& run) {
  run.ForEach({"QuantizedConv", "QuantizedMatMul"}, MatchRequantization, ApplyRequantization);
  for (Graph* graph : run.ChangedGraphs()) CancelShifts(*graph);
}

void FuseQuantizedResiduals(RewriteRun& run) {
  if (run.Nodes({"QuantizedConv", "QuantizedMatMul"}).empty()) return;
  run.ForEach({"Add"}, MatchQuantizedSum, ApplyQuantizedSum);
}

}  // namespace ge
