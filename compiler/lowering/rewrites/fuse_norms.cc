// Finds layer and RMS norms that are spelled out, and moves a gain and a shift into any norm.
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

struct Norm {
  std::vector<const Node*> nodes;  // The last gives the result.
  Value* x;
  double epsilon;
  bool center;
};

bool IsMeanOfRows(const Node* mean) {
  if (mean == nullptr || !mean->attr<bool>("keep_dims") || mean->input(0)->rank() == 0)
    return false;
  const std::optional<Dims> axes = mean->input(1)->elements();
  return axes == Dims{-1} || axes == Dims{std::ssize(mean->input(0)->dims()) - 1};
}

const Node* RootOf(const Value* value) {
  const Node* root = AnyReader(value, "Sqrt");
  return root != nullptr ? root : AnyReader(value, "Pow");
}

// Appends the nodes by which x is divided by the root that `nodes` end in. There are three
// spellings: x / Sqrt, x * (1 / Sqrt) and x * Pow(-0.5).
bool FollowDivision(const Value& x, std::vector<const Node*>& nodes) {
  const Node& root = *nodes.back();
  if (root.Is("Pow")) {
    if (ScalarOf(root.input(1)) != -0.5) return false;
  } else {
    const Node* division = AnyReader(root.output(), "RealDiv");
    if (division == nullptr) return false;
    nodes.push_back(division);
    if (division->input(0) == &x) return true;
    if (ScalarOf(division->input(0)) != 1) return false;
  }
  const Value* inverse = nodes.back()->output();
  nodes.push_back(AnyReader(inverse, "Mul"));
  return nodes.back() != nullptr && OtherInput(*nodes.back(), inverse) == &x;
}

// The x of x - mean(x).
Value* Uncentered(const Value* centered) {
  const Node* difference = MadeBy(centered, "Sub");
  const Node* mean = difference != nullptr ? MadeBy(difference->input(1), "ReduceMean") : nullptr;
  return IsMeanOfRows(mean) && mean->input(0) == difference->input(0) ? mean->input(0) : nullptr;
}

Matched<Norm> MatchNorm(const Node& mean) {
  const Node* square = MadeBy(mean.input(0), "Mul");
  const Node* padded = AnyReader(mean.output(), "Add");
  const Node* root = RootOf((padded != nullptr ? *padded : mean).output());
  if (square == nullptr || square->input(0) != square->input(1) || root == nullptr)
    return kNoCandidate;
  if (mean.output()->dtype() != DataType::kFloat) return NotFloat32(mean);
  if (!IsMeanOfRows(&mean))
    return Decline{&mean, "it must average along the last axis alone, and keep that axis"};
  if (padded == nullptr) return Decline{root, "no epsilon is added to the variance before it"};
  const std::optional<double> epsilon = ScalarOf(OtherInput(*padded, mean.output()));
  if (!epsilon) return Decline{padded, "the epsilon that it adds is not one constant"};

  Value* x = square->input(0);
  std::vector<const Node*> nodes = {&mean, padded, root};
  if (!FollowDivision(*x, nodes))
    return Decline{root, "the tensor that {} squares is not divided by this root", {square}};
  for (size_t i = 0; i + 1 < nodes.size(); ++i) {
    if (nodes[i]->output()->uses().size() != 1) return AlsoRead(*nodes[i]->output(), nodes[i + 1]);
  }
  if (nodes.back()->output()->dims() != x->dims())
    return Decline{nodes.back(), "it broadcasts x from {} to {}", {x, nodes.back()->output()}};
  nodes.insert(nodes.begin(), square);
  Value* uncentered = Uncentered(x);
  return Norm{std::move(nodes), uncentered != nullptr ? uncentered : x, *epsilon,
              uncentered != nullptr};
}

void ApplyNorm(CoreBuilder& builder, const Norm& match) {
  const Node& last = *match.nodes.back();
  NodeSpec spec = {.type = "Normalize",
                   .inputs = {match.x},
                   .attrs = {{"epsilon", match.epsilon}, {"center", match.center}},
                   .name = last.name()};
  builder.graph().ReplaceUses(*last.output(), *builder.Add(std::move(spec))[0]);
}

struct Gains {
  std::vector<const Node*> nodes;  // From the norm on.
  Value* gain;
  Value* shift;
};

// If all that reads the last of `nodes` is a `type` with a vector along its rows, appends that.
Matched<Value*> FollowVector(std::vector<const Node*>& nodes, std::string_view type) {
  const Value* result = nodes.back()->output();
  const Node* node = AnyReader(result, type);
  if (node == nullptr) return kNoCandidate;
  Value* operand = OtherInput(*node, result);
  const Dims& dims = result->dims();
  if (!RunsAlong(*operand, dims, dims.size() - 1) || Product(operand->dims()) != dims.back()) {
    if (!IsConstant(*operand)) return kNoCandidate;  // Such as a residual.
    return Decline{
        node, "its operand {} is not a vector along the last axis of {}", {operand, result}};
  }
  if (result->uses().size() != 1) return AlsoRead(*result, node);
  nodes.push_back(node);
  return operand;
}

Matched<Gains> MatchGains(const Node& norm) {
  if (norm.input(2) != nullptr) return kNoCandidate;
  std::vector<const Node*> nodes = {&norm};
  const Matched<Value*> gain =
      norm.input(1) != nullptr ? norm.input(1) : FollowVector(nodes, "Mul");
  const Matched<Value*> shift = FollowVector(nodes, "Add");
  if (nodes.size() == 1) return gain.decline() ? gain.decline() : shift.decline();
  return Gains{std::move(nodes), gain ? *gain : nullptr, shift ? *shift : nullptr};
}

void ApplyGains(CoreBuilder& builder, const Gains& match) {
  const Node& norm = *match.nodes.front();
  NodeSpec spec = CopyOf(norm);
  spec.inputs = {norm.input(0), match.gain, match.shift};
  for (const size_t port : {1, 2}) {
    Value*& operand = spec.inputs[port];
    if (operand != norm.input(port))
      operand = builder.Reshape(operand, {norm.output()->dims().back()});
  }
  builder.graph().ReplaceUses(*match.nodes.back()->output(), *builder.Add(std::move(spec))[0]);
}

}  // namespace

void FuseNorms(RewriteRun& run) { run.ForEach({"ReduceMean"}, MatchNorm, ApplyNorm); }

void FuseGains(RewriteRun& run) { run.ForEach({"Normalize"}, MatchGains, ApplyGains); }

}  // namespace ge
