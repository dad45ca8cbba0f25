// Finds the rotary embedding: x * cos + Concat(-x[half:], x[:half]) * sin.
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

struct Rotary {
  std::vector<const Node*> nodes;  // The sum comes last.
  Value* x;
  Value* cos;
  Value* sin;
};

// Whether it is a negated slice, as a part of any kind of rotation is.
bool IsNegatedSlice(const Value* part) {
  if (const Node* reshape = MadeBy(part, "Reshape")) part = reshape->input(0);
  const Node* negation = MadeBy(part, "Neg");
  return negation != nullptr && MadeBy(negation->input(0), "Window") != nullptr;
}

// The tensor whose first or second half along the last axis `value` is.
Value* WholeOfHalf(const Value* value, int64_t half) {
  const Node* window = MadeBy(value, "Window");
  if (window == nullptr || value->rank() != 4) return nullptr;
  Dims whole = value->dims();
  const Expr start = whole[3] * half;
  whole[3] = whole[3] * 2;
  const bool matches = window->input(0)->dims() == whole &&
                       window->input(1)->elements() == Dims{0, 0, 0, start} &&
                       window->input(3)->elements() == Dims(4, 1);
  return matches ? window->input(0) : nullptr;
}

// The x of Concat(-x[half:], x[:half]).
Value* Unrotated(const Node& concat) {
  const Node* negated = MadeBy(concat.input(0), "Neg");
  Value* x = negated != nullptr ? WholeOfHalf(negated->input(0), 1) : nullptr;
  const bool matches =
      x != nullptr && x == WholeOfHalf(concat.input(1), 0) && x->dims() == concat.output()->dims();
  return matches ? x : nullptr;
}

Matched<Rotary> MatchRotary(const Node& concat) {
  if (concat.inputs().size() != 2 ||
      (!IsNegatedSlice(concat.input(0)) && !IsNegatedSlice(concat.input(1))))
    return kNoCandidate;
  const Value* rotated = concat.output();
  if (rotated->dtype() != DataType::kFloat) return NotFloat32(concat);
  if (rotated->rank() != 4) {
    return Decline{
        &concat, "its result {} is not of the four axes [batch, heads, tokens, size]", {rotated}};
  }
  Value* x = Unrotated(concat);
  if (x == nullptr) {
    return Decline{&concat,
                   "its parts are not -x[half:] and then x[:half], along the last axis of one x"};
  }
  const Node* by_sin = AnyReader(rotated, "Mul");
  const Node* sum = by_sin != nullptr ? AnyReader(by_sin->output(), "Add") : nullptr;
  if (sum == nullptr) return Decline{&concat, "no Mul by the sines and Add of x * cos follow it"};
  if (rotated->uses().size() != 1) return AlsoRead(*rotated, by_sin);
  if (by_sin->output()->uses().size() != 1) return AlsoRead(*by_sin->output(), sum);
  if (sum->output()->rank() != 4 || sum->output()->dims()[3] != x->dims()[3])
    return Decline{sum, "it broadcasts x from {} to {}", {x, sum->output()}};
  const Node* by_cos = MadeBy(OtherInput(*sum, by_sin->output()), "Mul");
  if (by_cos == nullptr || (by_cos->input(0) != x && by_cos->input(1) != x))
    return Decline{sum, "its other term is not x * cos, for the x that {} rotates", {&concat}};
  return Rotary{
      {&concat, by_cos, by_sin, sum}, x, OtherInput(*by_cos, x), OtherInput(*by_sin, rotated)};
}

void ApplyRotary(CoreBuilder& builder, const Rotary& match) {
  Value& result = *match.nodes.back()->output();
  builder.graph().ReplaceUses(
      result, *AddFused(builder, {"FusedRotary", {match.x, match.cos, match.sin}}, result.dims(),
                        match.nodes));
}

}  // namespace

void FuseRotary(RewriteRun& run) { run.ForEach({"ConcatD"}, MatchRotary, ApplyRotary); }

}  // namespace ge
