// Finds attention around each softmax, as exporters spell it:
//
//   scores = (q * a) @ (k' * b) * c, then Where(keep, scores, fill), then + bias
//   y = Where(IsNan(softmax(scores)), 0, softmax(scores)) @ v
//
// Every part but the two products and the softmax is optional.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

constexpr size_t kRank = 4;
// How far above the softmax the product of queries and keys is looked for.
constexpr int kMostScoreNodes = 6;

// What is known of the scores at some point between the product and the softmax.
struct Scores {
  std::vector<const Node*> nodes;  // The product comes first.
  double scale = 1;
  Value* condition = nullptr;
  bool condition_keeps = true;
  double fill = 0;
  std::vector<Value*> biases;

  bool masked() const { return condition != nullptr || !biases.empty(); }
};

// Records that `node` takes the scores at that port, if the kernel can do the same.
bool Absorb(Scores& scores, const Node& node, size_t port) {
  if (node.type() == "Add") {
    scores.biases.push_back(node.input(1 - port));
  } else if (scores.masked()) {
    return false;
  } else if (node.type() == "SelectV2") {
    const std::optional<double> fill = ScalarOf(node.input(3 - port));
    if (!fill) return false;
    scores.condition = node.input(0);
    scores.condition_keeps = port == 1;
    scores.fill = *fill;
  } else {
    const std::optional<double> factor = ScalarFactor(node, node.input(port));
    if (!factor) return false;
    scores.scale *= *factor;
  }
  scores.nodes.push_back(&node);
  return true;
}

std::optional<Scores> MatchScores(const Value& value, int reach) {
  if (value.uses().size() != 1 || value.dtype() != DataType::kFloat || reach == 0) return {};
  const Node& node = value.producer();
  const std::string& type = node.type();
  if (type == "BatchMatMulV2") return Scores{.nodes = {&node}};
  if (type != "Add" && type != "Mul" && type != "RealDiv" && type != "SelectV2") return {};
  for (size_t port = 0; port < node.inputs().size(); ++port) {
    std::optional<Scores> scores = MatchScores(*node.input(port), reach - 1);
    if (scores && Absorb(*scores, node, port)) return scores;
  }
  return {};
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

Value* WithRank4(Builder& builder, Value* x) {
  Dims dims = x->dims();
  dims.insert(dims.begin(), kRank - dims.size(), 1);
  return builder.Reshape(x, dims);
}

// k, from k' of rank 4. PyTorch flattens the heads around its transpose, which would cost a copy.
Value* KeysFrom(Builder& builder, Value* transposed) {
  const Node* reshape = MadeBy(transposed, "Reshape");
  const Node* swap = reshape != nullptr ? MadeBy(reshape->input(0), "Transpose") : nullptr;
  const Dims& dims = transposed->dims();
  if (SwapsLastAxes(swap) &&
      std::ranges::equal(std::span(swap->output()->dims()).last(2), std::span(dims).last(2))) {
    return builder.Reshape(swap->input(0), {dims[0], dims[1], dims[3], dims[2]});
  }
  return builder.Transpose(transposed, {0, 1, 3, 2});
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

void Replace(CoreBuilder& builder, const Scores& scores, const Node& mix, bool guard_nan) {
  Dims dims = mix.output()->dims();
  dims.insert(dims.begin(), kRank - dims.size(), 1);
  double scale = scores.scale;
  Value* q = WithRank4(builder, WithoutScale(scores.nodes[0]->input(0), scale));
  Value* k = KeysFrom(builder, WithRank4(builder, WithoutScale(scores.nodes[0]->input(1), scale)));
  k = WithoutScale(k, scale);
  Value* v = WithRank4(builder, mix.input(1));
  if (!std::isnormal(static_cast<float>(scale))) return;
  ShareHeads(builder, k, v, dims);
  q = builder.BroadcastTo(q, {dims[0], dims[1], dims[2], q->dims()[3]});

  Value* bias = nullptr;
  for (Value* term : scores.biases) bias = bias == nullptr ? term : builder.Op("Add", {bias, term});
  Value* keep =
      scores.condition_keeps ? scores.condition : builder.Op("LogicalNot", {scores.condition});
  NodeSpec spec = {"FusedAttention",
                   {q, k, v, bias, keep},
                   {{"scale", scale}, {"fill", scores.fill}, {"guard_nan", guard_nan}}};
  Value* fused = AddFused(builder, std::move(spec), dims, scores.nodes);
  builder.graph().ReplaceUses(*mix.output(), *builder.Reshape(fused, mix.output()->dims()));
}

void FuseAttention(CoreBuilder& builder) {
  for (const Node* softmax : FloatNodes(builder.graph(), "SoftmaxV2")) {
    const Node* guard = NanGuardOf(*softmax->output());
    const Value* weights = (guard != nullptr ? guard : softmax)->output();
    const Node* mix = OnlyReader(weights, "BatchMatMulV2");
    if (mix == nullptr || mix->input(0) != weights || mix->output()->rank() > kRank) continue;
    std::optional<Scores> scores = MatchScores(*softmax->input(0), kMostScoreNodes);
    // Constant keys are better off packed ahead of time.
    if (!scores || IsConstant(*scores->nodes[0]->input(1))) continue;
    scores->nodes.insert(scores->nodes.end(), {softmax, mix});
    Replace(builder, *scores, *mix, guard != nullptr);
  }
}

const CoreRewrite kRewrite(20, FuseAttention);

}  // namespace
}  // namespace ge
