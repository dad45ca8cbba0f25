// Finds attention around each softmax, as exporters spell it:
//
//   scores = (q * a) @ (k' * b) * c, then Where(keep, scores, fill), then + bias
//   y = Where(IsNan(softmax(scores)), 0, softmax(scores)) @ v
//
// Every part but the two products and the softmax is optional. The scores may be reshaped for a
// mask and then reshaped back, as in Swin.
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/quantizers.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

constexpr size_t kRank = 4;
// How many nodes before the softmax, and after it, a product is looked for.
constexpr int kReachBefore = 8;
constexpr int kReachAfter = 4;
constexpr int kReachAfterQuantizer = 6;  // Two nodes for int8, three to dequantise, the product.
constexpr size_t kMaxEdgesFollowed = 3;  // From each node on the way.

struct Mask {
  Value* value = nullptr;
  // If it meets reshaped scores: their dims there, and their own.
  const Dims* reshaped = nullptr;
  const Dims* own_dims = nullptr;
};

// What is known of the scores at some point between the product and the softmax.
struct Scores {
  std::vector<const Node*> nodes;  // The product comes first.
  double scale = 1;
  Mask condition;
  bool condition_keeps = true;
  double fill = 0;
  std::vector<Mask> biases;
  const Node* reshape = nullptr;  // The first of those that have not yet been undone.

  bool masked() const { return condition.value != nullptr || !biases.empty(); }
};

struct Attention {
  std::vector<const Node*> nodes;  // The two products come first and last.
  Scores scores;
  Value* q = nullptr;
  Value* k = nullptr;  // As the first product reads it, less any scale.
  // If k is a transpose, the elements before it. PyTorch flattens the heads around that transpose,
  // which would cost a copy.
  Value* untransposed_k = nullptr;
  bool guard_nan = false;
};

// The scores after `node`, which reads them at that port, if the kernel can do the same.
Matched<Scores> Through(Scores scores, const Node& node, size_t port) {
  const bool selects = node.Is("SelectV2") && port > 0;
  const bool scales = node.Is("Mul") || node.Is("RealDiv");
  const Dims& before = node.input(port)->dims();
  const Dims& after = node.output()->dims();
  const auto mask = [&](Value* value) {
    return scores.reshape != nullptr ? Mask{value, &after, &scores.reshape->input(0)->dims()}
                                     : Mask{value};
  };
  if (node.Is("Reshape") && after.size() >= 2 &&
      std::ranges::equal(std::span(before).last(2), std::span(after).last(2))) {
    if (scores.reshape == nullptr) scores.reshape = &node;
    if (scores.reshape->input(0)->dims() == after) scores.reshape = nullptr;
  } else if (scores.reshape != nullptr && before != after) {
    return Decline{
        &node, "it changes the shape of the scores that {} has reshaped", {scores.reshape}};
  } else if (node.Is("Add")) {
    scores.biases.push_back(mask(node.input(1 - port)));
  } else if (node.Is("Cast")) {
    return Decline{&node,
                   "it converts the scores to {}, and they are fused only if they stay float32",
                   {node.output()->dtype()}};
  } else if (node.Is("Transpose")) {
    return Decline{&node, "the softmax does not run along the last axis of the scores"};
  } else if (!selects && !scales) {
    return Decline{&node,
                   "it stands between the product of queries and keys and the softmax, where only "
                   "a constant scale, a Where and an Add can be fused"};
  } else if (scores.masked()) {
    return Decline{&node,
                   "it comes after the mask in {}; the order must be scale, one Where, Add",
                   {scores.nodes.back()}};
  } else if (selects) {
    const std::optional<double> fill = ScalarOf(node.input(3 - port));
    if (!fill) return Decline{&node, "it fills the masked scores with more than one constant"};
    scores.condition = mask(node.input(0));
    scores.condition_keeps = port == 1;
    scores.fill = *fill;
  } else {
    const std::optional<double> factor = ScalarFactor(node, node.input(port));
    if (!factor) return Decline{&node, "it does not scale the scores by one finite constant"};
    scores.scale *= *factor;
  }
  scores.nodes.push_back(&node);
  return scores;
}

// No candidate unless a product lies within reach.
Matched<Scores> MatchScores(const Value* value, const Node& reader, int reach) {
  if (value == nullptr || reach == 0 || IsConstant(*value) || !IsFloat(value->dtype()))
    return kNoCandidate;
  const Node& node = value->producer();
  const auto if_unshared = [&](Scores scores) -> Matched<Scores> {
    if (value->uses().size() != 1) return AlsoRead(*value, &reader);
    return scores;
  };
  if (node.Is("BatchMatMulV2")) return if_unshared({.nodes = {&node}});
  Decline first;
  for (size_t port = 0; port < std::min(node.inputs().size(), kMaxEdgesFollowed); ++port) {
    Matched<Scores> scores = MatchScores(node.input(port), node, reach - 1);
    if (scores) scores = Through(std::move(*scores), node, port);
    if (scores) return if_unshared(std::move(*scores));
    if (!first) first = scores.decline();
  }
  return first;
}

// The reader of `value` that is a product or leads to one.
const Node* TowardsProduct(const Value& value, int reach) {
  if (const Node* product = AnyReader(&value, "BatchMatMulV2")) return product;
  for (const Use& use : value.uses().first(std::min(value.uses().size(), kMaxEdgesFollowed))) {
    if (reach > 1 && use.node->output_count() == 1 &&
        TowardsProduct(*use.node->output(), reach - 1) != nullptr)
      return use.node;
  }
  return nullptr;
}

// A quantised network rounds the weights, with more nodes than are otherwise within reach.
Decline WhyNoProduct(const Value& weights) {
  const Matched<Quantizer> quantizer = MatchQuantizerOf(weights);
  if (!quantizer || TowardsProduct(*quantizer->result, kReachAfterQuantizer) == nullptr)
    return kNoCandidate;
  return {quantizer->nodes.back(),
          "it quantises the result of {}, and attention is fused only if that stays float32",
          {&weights.producer()}};
}

// The Where(IsNan(weights), 0, weights) that is all that reads them.
const Node* NanGuardOf(const Value& weights) {
  if (weights.uses().size() != 2) return nullptr;
  for (const Use& use : weights.uses()) {
    const Node* select =
        use.node->type() == "IsNan" ? OnlyReader(use.node->output(), "SelectV2") : nullptr;
    if (select != nullptr && select->input(2) == &weights && ScalarOf(select->input(1)) == 0 &&
        select->output()->dims() == weights.dims()) {
      return select;
    }
  }
  return nullptr;
}

Value* WithoutScale(Value* x, double& scale) {
  const Node& node = x->producer();
  for (Value* input : node.inputs()) {
    const std::optional<double> factor =
        input != nullptr ? ScalarFactor(node, input) : std::nullopt;
    if (!factor) continue;
    scale *= *factor;
    return input;
  }
  return x;
}

// Takes the queries and keys from before their scales.
void MatchFactors(Attention& match) {
  const Node& product = *match.nodes.front();
  double& scale = match.scores.scale;
  match.q = WithoutScale(product.input(0), scale);
  match.k = WithoutScale(product.input(1), scale);
  const auto before_reshape = [](Value* value) {
    const Node* reshape = MadeBy(value, "Reshape");
    return reshape != nullptr ? reshape->input(0) : value;
  };
  const Node* swap = MadeBy(before_reshape(match.k), "Transpose");
  if (!SwapsLastAxes(swap) || !std::ranges::equal(std::span(swap->output()->dims()).last(2),
                                                  std::span(match.k->dims()).last(2)))
    return;
  Value* scaled = before_reshape(swap->input(0));
  Value* unscaled = WithoutScale(scaled, scale);
  match.untransposed_k = unscaled != scaled ? unscaled : swap->input(0);
}

Matched<Attention> MatchAttention(const Node& softmax) {
  const Node* guard = NanGuardOf(*softmax.output());
  const Value& weights = *(guard != nullptr ? *guard : softmax).output();
  const Node* mix = TowardsProduct(weights, kReachAfter);
  if (mix == nullptr) return WhyNoProduct(weights);
  Matched<Scores> scores = MatchScores(softmax.input(0), softmax, kReachBefore);
  if (!scores) return scores.decline();
  if (scores->reshape != nullptr)
    return Decline{scores->reshape,
                   "it reshapes the scores, and nothing undoes that before the softmax"};
  if (!mix->Is("BatchMatMulV2")) {
    return Decline{mix,
                   "it stands between the softmax and the product with the values, where only "
                   "Where(IsNaN(p), 0, p) can be fused"};
  }
  if (weights.uses().size() != 1) return AlsoRead(weights, mix);
  if (mix->input(0) != &weights)
    return Decline{mix, "the softmax is its right factor, and must be the left one"};
  if (mix->output()->rank() > kRank) {
    return Decline{mix,
                   "its result {} has more than the four axes [batch, heads, tokens, size]",
                   {mix->output()}};
  }
  const Node* product = scores->nodes.front();
  if (IsConstant(*product->input(1)))
    return Decline{product, "its keys are constants, which are faster as packed weights"};

  Attention match = {
      .nodes = scores->nodes, .scores = std::move(*scores), .guard_nan = guard != nullptr};
  match.nodes.insert(match.nodes.end(), {&softmax, mix});
  MatchFactors(match);
  if (!std::isnormal(static_cast<float>(match.scores.scale)))
    return Decline{product, "its scales together are beyond the range of float32"};
  return match;
}

Dims WithRank4(Dims dims) {
  dims.insert(dims.begin(), kRank - dims.size(), 1);
  return dims;
}

Value* Keys(Builder& builder, const Attention& match) {
  const Dims dims = WithRank4(match.k->dims());
  return match.untransposed_k != nullptr
             ? builder.Reshape(match.untransposed_k, {dims[0], dims[1], dims[3], dims[2]})
             : builder.Transpose(builder.Reshape(match.k, dims), {0, 1, 3, 2});
}

// [b, g, 1, t, d], if `heads` is that, with each head repeated for a group of queries.
Value* SharedHeads(const Value* heads) {
  const Node* reshape = MadeBy(heads, "Reshape");
  const Node* repeat = reshape != nullptr ? MadeBy(reshape->input(0), "BroadcastTo") : nullptr;
  if (repeat == nullptr || repeat->input(0)->rank() != kRank + 1) return nullptr;
  const Dims& shared = repeat->input(0)->dims();
  const Dims& repeated = repeat->output()->dims();
  const bool matches =
      shared == Dims{repeated[0], repeated[1], 1, repeated[3], repeated[4]} &&
      heads->dims() == Dims{repeated[0], repeated[1] * repeated[2], repeated[3], repeated[4]};
  return matches ? repeat->input(0) : nullptr;
}

// Gives keys and values the same number of heads: their own if they are shared, else the queries'.
void ShareHeads(Builder& builder, Value*& k, Value*& v, const Dims& result) {
  Value* shared_k = SharedHeads(k);
  Value* shared_v = SharedHeads(v);
  Expr groups = result[1];
  if (shared_k != nullptr && shared_v != nullptr && shared_k->dims()[1] == shared_v->dims()[1] &&
      k->dims()[1] == result[1] && v->dims()[1] == result[1]) {
    groups = shared_k->dims()[1];
    k = builder.Reshape(shared_k, {k->dims()[0], groups, k->dims()[2], k->dims()[3]});
    v = builder.Reshape(shared_v, {v->dims()[0], groups, v->dims()[2], v->dims()[3]});
  }
  k = builder.BroadcastTo(k, {result[0], groups, v->dims()[2], k->dims()[3]});
  v = builder.BroadcastTo(v, {result[0], groups, v->dims()[2], v->dims()[3]});
}

void ApplyAttention(CoreBuilder& builder, const Attention& match) {
  const Scores& scores = match.scores;
  const Node& mix = *match.nodes.back();
  const Dims dims = WithRank4(mix.output()->dims());
  Value* q = builder.Reshape(match.q, WithRank4(match.q->dims()));
  Value* k = Keys(builder, match);
  Value* v = builder.Reshape(mix.input(1), WithRank4(mix.input(1)->dims()));
  ShareHeads(builder, k, v, dims);
  q = builder.BroadcastTo(q, {dims[0], dims[1], dims[2], q->dims()[3]});

  const auto for_softmax = [&](const Mask& mask) {
    if (mask.reshaped == nullptr) return mask.value;
    return builder.Reshape(builder.BroadcastTo(mask.value, *mask.reshaped), *mask.own_dims);
  };
  Value* bias = nullptr;
  for (const Mask& mask : scores.biases) {
    Value* term = for_softmax(mask);
    bias = bias == nullptr ? term : builder.Op("Add", {bias, term});
  }
  Value* keep = for_softmax(scores.condition);
  if (!scores.condition_keeps) keep = builder.Op("LogicalNot", {keep});
  NodeSpec spec = {
      "FusedAttention",
      {q, k, v, bias, keep},
      {{"scale", scores.scale}, {"fill", scores.fill}, {"guard_nan", match.guard_nan}}};
  Value* fused = AddFused(builder, std::move(spec), dims, match.nodes);
  builder.graph().ReplaceUses(*mix.output(), *builder.Reshape(fused, mix.output()->dims()));
}

}  // namespace

void FuseAttention(RewriteRun& run) { run.ForEach({"SoftmaxV2"}, MatchAttention, ApplyAttention); }

}  // namespace ge
