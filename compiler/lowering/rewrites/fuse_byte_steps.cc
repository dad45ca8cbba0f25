// Gives a step of their own to the quantised sums and products, and to the quantisers, that no
// product or table has taken.
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/rewrites/quantizers.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

struct Arithmetic {
  std::vector<const Node*> nodes;  // The Add, Sub or Mul, and then the quantiser's.
  Dequantized first;
  Dequantized second;
  rt2::Residual terms;
  Quantizer quantizer;
};

Matched<Arithmetic> MatchArithmetic(const Node& node) {
  const std::optional<PerTensorDequantized> first = MatchPerTensorDequantized(node.input(0));
  if (!first) return kNoCandidate;
  const std::optional<PerTensorDequantized> second = MatchPerTensorDequantized(node.input(1));
  if (!second) return kNoCandidate;
  const Matched<Quantizer> quantizer = MatchQuantizerAfter(node);
  if (!quantizer) return quantizer.decline();
  const bool multiplies = node.Is("Mul");
  const rt2::Residual terms = {
      .own_scale = first->scale * (multiplies ? second->scale : 1) / quantizer->scale,
      .scale = multiplies ? 0 : (node.Is("Sub") ? -1.0F : 1.0F) * second->scale / quantizer->scale,
      .zero = second->zero,
      .rounding = quantizer->rounding,
      .own_zero = first->zero};
  if (multiplies && !std::isnormal(terms.own_scale))
    return Decline{&node, "the ratio of its scales is no float32"};
  const Decline inexact = WhyNoByteSum(node, first->scale, second->scale, *quantizer);
  if (inexact && !multiplies) return inexact;
  Arithmetic match = {quantizer->nodes, first->source, second->source, terms, *quantizer};
  match.nodes.insert(match.nodes.begin(), &node);
  return match;
}

void ApplyArithmetic(CoreBuilder& builder, const Arithmetic& match) {
  const Node& node = *match.nodes[0];
  NodeSpec spec = {"CombineBytes",
                   {match.first.ViewedUnsigned(builder), match.second.ViewedUnsigned(builder)},
                   {{"multiply", node.Is("Mul")}}};
  SetResidual(spec.attrs, match.terms);
  match.quantizer.Replace(builder,
                          AddFused(builder, std::move(spec), node.output()->dims(), match.nodes));
}

struct LoneQuantizer {
  std::vector<const Node*> nodes;
  Quantizer quantizer;
  Value* x;
  Value* gain = nullptr;
  Value* shift = nullptr;

  // Moves x back through such a node, and returns the constant that it reads.
  Value* TakeConstant(std::string_view type) {
    const Node* node = MadeBy(x, type);
    if (node == nullptr || x->uses().size() != 1) return nullptr;
    Value* constant = node->input(IsConstant(*node->input(1)) ? 1 : 0);
    Value* other = OtherInput(*node, constant);
    if (!IsConstant(*constant) || other->dims() != x->dims()) return nullptr;
    nodes.insert(nodes.begin(), node);
    x = other;
    return constant;
  }
};

Matched<LoneQuantizer> MatchLoneQuantizer(const Node& division) {
  const Matched<Quantizer> quantizer = MatchQuantizer(&division);
  if (!quantizer) return quantizer.decline();
  LoneQuantizer match = {quantizer->nodes, *quantizer, quantizer->x};
  match.shift = match.TakeConstant("Add");
  match.gain = match.TakeConstant("Mul");
  return match;
}

void ApplyLoneQuantizer(CoreBuilder& builder, const LoneQuantizer& match) {
  NodeSpec spec = {"FusedQuantize",
                   {match.x, match.gain, match.shift},
                   {{"divisor", double{match.quantizer.scale}}}};
  SetRounding(spec.attrs, match.quantizer.rounding);
  match.quantizer.Replace(builder,
                          AddFused(builder, std::move(spec), match.x->dims(), match.nodes));
}

}  // namespace

void FuseByteArithmetic(RewriteRun& run) {
  run.ForEach({"Add", "Sub", "Mul"}, MatchArithmetic, ApplyArithmetic);
}

void FuseQuantizers(RewriteRun& run) {
  run.ForEach({"RealDiv"}, MatchLoneQuantizer, ApplyLoneQuantizer);
}

}  // namespace ge
