// Moves what follows a product or convolution into its epilogue:
//
//   y = activation(product + bias + addend), then times or plus `after`
#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/rewrites/activations.h"
#include "compiler/lowering/rewrites/product_tail.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

struct EpilogueMatch : ProductTail {
  using ProductTail::ProductTail;

  std::vector<Value*> shifts;
  Value* addend = nullptr;
  rt2::Activation activation;
  Value* after = nullptr;
  bool gate = false;  // Whether `after` multiplies.
  Decline rest;       // Why no more than a bias was taken.
};

bool TakesOperands(const Node& product) {
  return !IsConv(product) || IsQuantized(product) || !IsDepthwise(product);
}

Value* TakeOperand(ProductTail& tail, std::string_view type) {
  const Node* node = OnlyReader(tail.result(), type);
  if (node == nullptr || !TakesOperands(tail.product())) return nullptr;
  Value* operand = OtherInput(*node, tail.result());
  if (operand->dims() != tail.result()->dims()) return nullptr;
  tail.nodes.push_back(node);
  return operand;
}

// Of two products that meet in a sum, the first takes it, and the second finds it taken.
bool IsInAnEpilogue(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    if (use.node->Is("Reshape")) return IsInAnEpilogue(*use.node->output());
    return IsFused(*use.node) && (use.port == kAddend || use.port == kAfter);
  });
}

// Likewise, a later product will take the sum if this is its result, after any bias or reshape.
bool ComesFromAProduct(const Value* term) {
  constexpr int kReach = 4;
  for (int step = 0; step < kReach && term->uses().size() == 1; ++step) {
    const Node& node = term->producer();
    if (node.Is("Conv") || node.Is("BatchMatMulV2")) return TakesOperands(node);
    if (!node.Is("Reshape") && !node.Is("Add")) break;
    term = node.input(IsConstant(*node.input(0)) ? 1 : 0);
  }
  return false;
}

// For a tail that has taken nothing but biases.
Decline WhyNoMore(const ProductTail& tail) {
  const Value& result = *tail.result();
  if (IsInAnEpilogue(result)) return kNoCandidate;
  if (const Decline decline = WhyNoActivation(result)) return decline;
  const Node* add = AnyReader(&result, "Add");
  if (add == nullptr) return kNoCandidate;
  const Value* term = OtherInput(*add, &result);
  if (term->dims() == result.dims() && ComesFromAProduct(term)) return kNoCandidate;
  if (result.uses().size() != 1) return AlsoRead(result, add);
  if (term->dims() == result.dims())
    return {add, "{} is depthwise, and so can add no residual", {&tail.product()}};
  return {add,
          "it adds {} to {}, which is neither a constant for each channel nor of the same shape",
          {term, &result}};
}

Matched<EpilogueMatch> MatchEpilogue(const Node& product) {
  if (product.output()->dtype() != DataType::kFloat) return kNoCandidate;
  EpilogueMatch match(product);
  while (true) {
    if (match.TakeReshape()) continue;
    Value* shift = match.TakeBias();
    if (shift == nullptr) break;
    match.shifts.push_back(shift);
  }
  const size_t biased_nodes = match.nodes.size();
  match.addend = TakeOperand(match, "Add");
  if (const std::optional<ActivationMatch> activation = MatchActivation(*match.result())) {
    match.activation = activation->activation;
    match.nodes.insert(match.nodes.end(), activation->nodes.begin(), activation->nodes.end());
  }
  match.after = TakeOperand(match, "Mul");
  match.gate = match.after != nullptr;
  if (!match.gate) match.after = TakeOperand(match, "Add");
  if (match.nodes.size() > biased_nodes) return match;
  match.rest = WhyNoMore(match);
  if (match.shifts.empty()) return match.rest;
  return match;
}

void ApplyEpilogue(CoreBuilder& builder, const EpilogueMatch& match) {
  NodeSpec spec = AsFused(match.product());
  std::vector<Value*>& inputs = spec.inputs;
  inputs.resize(std::max<size_t>(inputs.size(), kAfter + 1));
  for (Value* shift : match.shifts) inputs[kBias] = match.Shifted(builder, inputs[kBias], shift);
  const Dims& dims = match.product().output()->dims();
  if (match.addend != nullptr) inputs[kAddend] = builder.Reshape(match.addend, dims);
  if (match.after != nullptr) inputs[kAfter] = builder.Reshape(match.after, dims);
  SetActivation(spec.attrs, kActivation, match.activation);
  spec.attrs["gate"] = match.gate;
  match.Replace(builder, std::move(spec));
}

}  // namespace

void FuseEpilogues(RewriteRun& run) {
  run.ForEach(
      {"QuantizedConv", "QuantizedMatMul", "Conv", "FusedConv", "BatchMatMulV2", "FusedMatMul"},
      MatchEpilogue, [&](CoreBuilder& builder, const EpilogueMatch& match) {
        ApplyEpilogue(builder, match);
        run.Report(match.rest);
      });
}

}  // namespace ge
