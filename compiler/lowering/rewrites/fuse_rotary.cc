// Finds the rotary embedding: x * cos + Concat(-x[half:], x[:half]) * sin.
#include <optional>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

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
  const Node* negated = concat.inputs().size() == 2 ? MadeBy(concat.input(0), "Neg") : nullptr;
  Value* x = negated != nullptr ? WholeOfHalf(negated->input(0), 1) : nullptr;
  const bool matches =
      x != nullptr && x == WholeOfHalf(concat.input(1), 0) && x->dims() == concat.output()->dims();
  return matches ? x : nullptr;
}

void FuseRotary(CoreBuilder& builder) {
  for (const Node* concat : FloatNodes(builder.graph(), "ConcatD")) {
    Value* x = Unrotated(*concat);
    const Node* by_sin = x != nullptr ? OnlyReader(concat->output(), "Mul") : nullptr;
    const Node* sum = by_sin != nullptr ? OnlyReader(by_sin->output(), "Add") : nullptr;
    if (sum == nullptr || sum->output()->rank() != 4 || sum->output()->dims()[3] != x->dims()[3])
      continue;
    const Node* by_cos = MadeBy(OtherInput(*sum, by_sin->output()), "Mul");
    if (by_cos == nullptr || (by_cos->input(0) != x && by_cos->input(1) != x)) continue;
    Value* fused = AddFused(
        builder,
        {"FusedRotary", {x, OtherInput(*by_cos, x), OtherInput(*by_sin, concat->output())}},
        sum->output()->dims(), {concat, by_cos, by_sin, sum});
    builder.graph().ReplaceUses(*sum->output(), *fused);
  }
}

const CoreRewrite kRewrite(10, FuseRotary);

}  // namespace
}  // namespace ge
