#include "compiler/lowering/rewrites/exact_sums.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/emit/chain.h"
#include "compiler/ops/core/control_flow.h"
#include "runtime_rt2/cpu/dense/panels.h"
#include "runtime_rt2/cpu/dense/small_integers.h"

namespace ge {
namespace {

// An attribute of each convolution whose results are compared or rounded.
constexpr std::string_view kDecides = "_decides";

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, node.type()) > 0;
}

bool AreZeros(std::span<const float> weights) {
  return std::ranges::all_of(weights, [](float weight) { return weight == 0; });
}

// Whether at most so many element-wise ops lead from `x` to `value`.
bool IsFormulaOf(const Value* value, const Value* x, int most_ops) {
  if (value == x) return true;
  return most_ops > 0 && IsElementwise(value->producer()) &&
         std::ranges::any_of(value->producer().inputs(), [&](const Value* input) {
           return IsFormulaOf(input, x, most_ops - 1);
         });
}

// Whether rounding cannot matter to a comparison of x with a constant: it looks for infinity, or it
// only picks one of two formulas of x, as PRelu and Elu do.
bool IsHarmless(const Node& comparison) {
  const size_t port = IsConstant(*comparison.input(0)) ? 1 : 0;
  const Value* x = comparison.input(port);
  const Value* threshold = comparison.input(1 - port);
  if (std::isinf(ScalarOf(threshold).value_or(0))) return true;
  constexpr int kLongestFormula = 5;
  return IsConstant(*threshold) && !comparison.Is("Equal") &&
         std::ranges::all_of(comparison.output()->uses(), [&](const Use& use) {
           return use.node->Is("SelectV2") && IsFormulaOf(use.node->input(1), x, kLongestFormula) &&
                  IsFormulaOf(use.node->input(2), x, kLongestFormula);
         });
}

// Whether the least change of a float input can change a result by a whole step.
bool Decides(const Node& node) {
  if (IsOneOf(node, {"Equal", "Less", "LessEqual", "Greater", "GreaterEqual"}))
    return !IsHarmless(node);
  if (node.Is("Cast")) return !IsFloat(node.output()->dtype());
  return IsOneOf(node,
                 {"Sign", "Floor", "Ceil", "Round", "Mod", "BitCast", "DynamicQuantize", "ArgMaxV2",
                  "ArgMinV2", "TopKV2", "NonZero", "Unique", "NonMaxSuppression"});
}

// Softplus and Mish compare exp(-|x|), but only to keep their accuracy.
bool IsExpOfSoftplus(const Node& node) {
  if (!node.Is("Exp")) return false;
  const Node& exponent = node.input(0)->producer();
  return exponent.Is("Neg") && exponent.input(0)->producer().Is("Abs");
}

// Walks back from the nodes that decide, through subgraphs too, as far as the nearest products.
class DecidingValues {
 public:
  void AddInputsOf(const Node& node) {
    for (const Value* input : node.inputs()) Add(input);
  }

  void MarkConvolutions() {
    while (!open_.empty()) {
      const Value& value = *open_.back();
      open_.pop_back();
      Follow(value.producer(), value.port());
    }
  }

 private:
  void Add(const Value* value) {
    if (value != nullptr && IsFloat(value->dtype()) && seen_.insert(value).second)
      open_.push_back(value);
  }

  void Follow(Node& node, size_t port) {
    if (node.Is("Data")) {
      if (const Node* owner = node.graph().owner())
        FollowInput(*owner, node.attr<int64_t>("index"));
    } else if (node.Is("If")) {
      for (const size_t branch : {0, 1}) Add(node.subgraph(branch).outputs()[port]);
    } else if (node.Is("Loop")) {
      Add(node.subgraph(0).outputs()[kFirstCarriedResult + port]);
      if (port < CarriedCount(node)) Add(node.input(kFirstCarriedInput + port));
    } else if (IsOneOf(node, {"FusedConv", "FusedMatMul", "QuantizedConv", "QuantizedMatMul"})) {
      if (node.Is("FusedConv")) node.graph().SetAttr(node, kDecides, true);
      Add(node.input(kAddend));
      Add(node.input(kAfter));
    } else if (!IsOneOf(node, {"Conv", "BatchMatMulV2", "FusedConvWithMeans", "FusedAttention"}) &&
               !IsExpOfSoftplus(node)) {
      AddInputsOf(node);
    }
  }

  void FollowInput(const Node& owner, size_t index) {
    if (owner.Is("If")) return Add(owner.input(1 + index));
    Add(owner.input(index));
    if (index >= kFirstCarriedInput && index < kFirstCarriedInput + CarriedCount(owner))
      Add(owner.subgraph(0).outputs()[index - kFirstCarriedInput + kFirstCarriedResult]);
  }

  std::unordered_set<const Value*> seen_;
  std::vector<const Value*> open_;
};

// A subgraph is complete before its owner exists, so each graph looks into its subgraphs again.
void MarkDecidingConvolutions(CoreBuilder& builder) {
  const std::vector<Graph*> graphs = WithSubgraphs(builder.graph());
  if (std::ranges::all_of(graphs, [](const Graph* g) { return g->Nodes("FusedConv").empty(); }))
    return;
  DecidingValues values;
  for (const Graph* graph : graphs) {
    for (const Node* node : graph->Nodes()) {
      if (Decides(*node)) values.AddInputsOf(*node);
    }
  }
  values.MarkConvolutions();
}

const CoreRewrite kRewrite(95, MarkDecidingConvolutions);

constexpr int64_t kTaps = 9;
constexpr int64_t kFewChannels = 4;

// Whether one filter that is not all zeros passes a test, in a layer that Winograd might take.
// Handmade filters may lie among trained ones. What passes, each of its beginnings must pass too.
bool HasFilter(const Tensor& weights, bool (*passes)(std::span<const float>)) {
  const Ints& shape = weights.shape();
  if (weights.dtype() != DataType::kFloat || shape.size() != 4 || shape[1] < rt2::kPanelWidth ||
      shape[2] * shape[3] != kTaps)
    return false;
  std::vector<float> filter;  // A copy, since weights in a file need not be aligned.
  for (int64_t index = 0; index < shape[0]; ++index) {
    const auto passes_over = [&](int64_t channels) {
      filter.resize(channels * kTaps);
      std::memcpy(filter.data(), &weights.bytes()[index * shape[1] * kTaps * sizeof(float)],
                  filter.size() * sizeof(float));
      return passes(filter);
    };
    // The first few channels rule out nearly all trained filters.
    if (passes_over(kFewChannels + 1) && passes_over(shape[1]) && !AreZeros(filter)) return true;
  }
  return false;
}

bool IsFilterOfSmallIntegers(std::span<const float> filter) {
  constexpr int kMostBits = 12;  // One trained filter spans fewer bits than its layer.
  return rt2::AreSmallIntegers(filter, kMostBits);
}

// Winograd's guard measures all channels, which says little of the few that such a filter sums.
bool ReadsFewChannels(std::span<const float> filter) {
  int64_t read = 0;
  for (size_t first = 0; first < filter.size(); first += kTaps)
    read += AreZeros(filter.subspan(first, kTaps)) ? 0 : 1;
  return read <= kFewChannels;
}

}  // namespace

bool HoldsSmallIntegers(const Tensor& weights) {
  if (HasFilter(weights, IsFilterOfSmallIntegers)) return true;
  const int64_t count = std::min<int64_t>(weights.count(), rt2::kWeightSample);
  const auto bytes = weights.bytes().first(count * SizeOf(weights.dtype()));
  const std::vector<double> sample = Tensor(weights.dtype(), {count}, bytes, nullptr).ToFloats();
  return rt2::AreSmallIntegers(std::vector<float>(sample.begin(), sample.end()));
}

bool IsMadeOfSmallIntegers(const Value& constant) {
  return std::ranges::all_of(ConstantRecipe(constant.producer()), [](const Node* part) {
    const Tensor* tensor = part->output()->constant();
    return tensor == nullptr || !IsFloat(tensor->dtype()) || HoldsSmallIntegers(*tensor);
  });
}

bool NeedsDirectSums(const Node& conv) {
  if (conv.FindAttr(kDecides) != nullptr) return true;
  const Value& weights = *conv.input(kWeights);
  if (!IsConstant(weights)) return false;
  return IsMadeOfSmallIntegers(weights) ||
         std::ranges::any_of(ConstantRecipe(weights.producer()), [](const Node* part) {
           const Tensor* tensor = part->output()->constant();
           return tensor != nullptr && HasFilter(*tensor, ReadsFewChannels);
         });
}

}  // namespace ge
