#include "compiler/passes/near_misses.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "compiler/passes/matching/differences.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;
using Kind = Mismatch::Kind;

// As MatMul and BatchMatMulV2 are, or Div and RealDiv, but not Mul and BatchMatMulV2.
bool AreNamesakes(const std::string& a, const std::string& b) {
  std::string shorter = a.substr(0, a.rfind("V2"));
  std::string longer = b.substr(0, b.rfind("V2"));
  if (shorter.size() > longer.size()) shorter.swap(longer);
  return 3 * shorter.size() > longer.size() && longer.find(shorter) != std::string::npos;
}

size_t ConnectedInputs(const Node& node) {
  return node.inputs().size() - std::ranges::count(node.inputs(), nullptr);
}

std::string Describe(const Mismatch& mismatch) {
  const Node& pattern = *mismatch.pattern;
  const Node& node = *mismatch.node;
  switch (mismatch.kind) {
    case Kind::kOpType:
      return Text("its op is {}, but the pattern has {}", node.type(), pattern.type());
    case Kind::kInputCount:
      return Text("it has {} inputs, but the pattern's has {}{}", ConnectedInputs(node),
                  ConnectedInputs(pattern),
                  ConnectedInputs(node) == ConnectedInputs(pattern) ? " others" : "");
    case Kind::kOutputCount:
      return Text("it has {} outputs, but the pattern's has {}", node.output_count(),
                  pattern.output_count());
    case Kind::kAttribute:
      return DescribeDifference(pattern, node, *FindExactDifference(pattern, node));
    case Kind::kOutputPort:
      return "the pattern reads another of its outputs";
    case Kind::kOtherTensor:
      return "the pattern has one tensor in two places, but the other place has a different one";
    case Kind::kTaken:
      return "the pattern has two nodes where the graph has only this one";
    case Kind::kNoSuchOutput:
      return Text("no {} that makes the pattern's other output is near it", pattern.type());
  }
  return {};
}

// Larger is nearer.
auto Nearness(const Mismatch& mismatch) {
  const bool namesakes = AreNamesakes(mismatch.node->type(), mismatch.pattern->type());
  return std::tuple(mismatch.alone, namesakes, mismatch.progress);
}

bool IsWorthTelling(const Mismatch& mismatch, const Matcher& matcher) {
  if (mismatch.progress > 0 || mismatch.kind != Kind::kOpType) return true;
  // With another op at its root, a pattern of one op would nearly match everywhere.
  return (mismatch.alone && matcher.op_count() > 1) ||
         AreNamesakes(mismatch.node->type(), mismatch.pattern->type());
}

// The nearest of all the patterns; nothing if one matches, since that is reported as a refusal.
std::optional<Mismatch> NearestAt(Node& node, std::span<Matcher> matchers) {
  std::optional<Mismatch> nearest;
  if (node.output_count() == 0 || node.inputs().empty()) return nearest;
  for (Matcher& matcher : matchers) {
    for (const Matcher::Root& root : matcher.roots()) {
      if (root.value->port() >= node.output_count()) continue;
      const std::optional<Mismatch> mismatch = matcher.Diagnose(root, node);
      if (!mismatch) return std::nullopt;
      if (!IsWorthTelling(*mismatch, matcher)) continue;
      if (!nearest || Nearness(*mismatch) > Nearness(*nearest)) nearest = mismatch;
    }
  }
  return nearest;
}

}  // namespace

void ExplainPatterns(std::span<Matcher> matchers, std::span<Node* const> nodes,
                     PassContext& context) {
  std::vector<Mismatch> mismatches;
  for (Node* node : nodes) {
    if (const std::optional<Mismatch> nearest = NearestAt(*node, matchers))
      mismatches.push_back(*nearest);
  }
  std::ranges::stable_sort(mismatches, std::greater<>(), Nearness);
  for (const Mismatch& mismatch : mismatches) {
    context.ReportMiss({Miss::Kind::kNearMiss, mismatch.node->Label(),
                        Describe(mismatch) + (mismatch.alone ? "; all else matches" : ""),
                        SourceOf(*mismatch.pattern)});
  }
}

void ExplainOpTypes(std::span<const std::string> op_types, std::span<Node* const> nodes,
                    PassContext& context) {
  for (const Node* node : nodes) {
    if (std::ranges::count(op_types, node->type()) > 0) continue;
    const auto is_namesake = [&](const std::string& type) {
      return AreNamesakes(type, node->type());
    };
    if (std::ranges::none_of(op_types, is_namesake)) continue;
    context.ReportMiss(
        {Miss::Kind::kNearMiss, node->Label(),
         Text("its op is {}, but op_types has {}", node->type(), rt2::Join(op_types))});
  }
}

}  // namespace ge
