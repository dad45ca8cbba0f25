// Keeps activations in bytes where a quantised network only moves or selects them. Any other
// quantiser is written anew to round once and give uint8, so that it meets its readers as that.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/rewrites/quantizers.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

struct Simplification {
  // A value to quantise, and the bytes that it came from if the quantiser would only restore them.
  struct Part {
    Value* value;
    std::optional<Dequantized> undone;
  };

  std::vector<const Node*> nodes;
  Quantizer quantizer;
  const Node* selection = nullptr;  // Set if the parts are its inputs.
  std::vector<Part> parts;
  Decline rest;  // Why the floats stay.
};

Simplification::Part PartOf(const Quantizer& quantizer, Value* value) {
  std::optional<PerTensorDequantized> from = MatchPerTensorDequantized(value);
  const rt2::Rounding& to = quantizer.rounding;
  const bool undoes = from && from->scale == quantizer.scale && from->zero == to.zero &&
                      to.least == 0 && to.most == UINT8_MAX &&
                      std::isfinite(from->scale * UINT8_MAX);
  return {value, undoes ? std::optional(std::move(from->source)) : std::nullopt};
}

// Quantisation keeps the order of numbers, so it may come before an op that only selects them.
Matched<const Node*> MatchSelection(const Quantizer& quantizer) {
  const Node& node = quantizer.x->producer();
  const auto is_dequantized = [](Value* input) { return MatchDequantized(input).has_value(); };
  if ((!node.Is("ConcatD") && !node.Is("MaxPool")) ||
      std::ranges::none_of(node.inputs(), is_dequantized))
    return kNoCandidate;
  const auto other = std::ranges::find_if_not(node.inputs(), is_dequantized);
  if (other != node.inputs().end())
    return Decline{&node, "its part from {} is not dequantised", {&(*other)->producer()}};
  if (quantizer.x->uses().size() != 1) return AlsoRead(*quantizer.x, quantizer.nodes.front());
  if (node.Is("MaxPool") && quantizer.rounding.least != 0) {
    return Decline{&node,
                   "a window that lies wholly in the padding would fall below the limit of {}",
                   {quantizer.nodes.back()}};
  }
  return &node;
}

bool IsInSimplestForm(const Quantizer& quantizer) {
  return quantizer.result->dtype() == DataType::kUint8 &&
         std::ranges::count(quantizer.nodes, "Round", &Node::type) == 1;
}

Matched<Simplification> MatchSimplification(const Node& division) {
  const Matched<Quantizer> quantizer = MatchQuantizer(&division);
  if (!quantizer) return quantizer.decline();
  Simplification match = {.nodes = quantizer->nodes, .quantizer = *quantizer};
  const Matched<const Node*> selection = MatchSelection(*quantizer);
  if (selection) {
    match.selection = *selection;
    match.nodes.insert(match.nodes.begin(), *selection);
    for (Value* input : match.selection->inputs()) match.parts.push_back(PartOf(*quantizer, input));
    return match;
  }
  match.parts = {PartOf(*quantizer, quantizer->x)};
  if (match.parts[0].undone) return match;
  match.rest = selection.decline();
  if (MatchDequantized(quantizer->x)) {
    match.rest = {&division,
                  "it does not undo {}, whose scale, zero point or range is another",
                  {&quantizer->x->producer()}};
  }
  if (IsInSimplestForm(*quantizer)) return match.rest;
  return match;
}

void Simplify(CoreBuilder& builder, const Simplification& match) {
  std::vector<Value*> bytes;
  for (const auto& [value, undone] : match.parts)
    bytes.push_back(undone ? undone->ViewedUnsigned(builder)
                           : match.quantizer.Apply(builder, value));
  if (match.selection != nullptr) {
    NodeSpec spec = CopyOf(*match.selection);
    spec.inputs = std::move(bytes);
    bytes = builder.Add(std::move(spec));
  }
  match.quantizer.Replace(builder, bytes[0]);
}

}  // namespace

void SimplifyQuantizers(RewriteRun& run) {
  run.ForEach({"RealDiv"}, MatchSimplification,
              [&](CoreBuilder& builder, const Simplification& match) {
                Simplify(builder, match);
                run.Report(match.rest);
              });
}

}  // namespace ge
