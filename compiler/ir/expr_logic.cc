// Comparisons and choices. Each is decided now where the bounds of its operands allow.
#include <algorithm>
#include <array>

#include "compiler/ir/expr.h"
#include "compiler/ir/expr_table.h"

namespace ge {
namespace {

using Kind = Expr::Kind;

constexpr Bounds kConditionBounds = {0, 1};

// A quotient that is at most its dividend, as in x[:n // 2]. One by 1 is sealed.
bool IsShareOfSize(Expr expr) {
  return expr.kind() == Kind::kFloorDiv && expr.operands()[0].bounds().min >= 0 &&
         expr.operands()[1].bounds().min >= 0 && expr.operands()[1] != 1;
}

bool SurelyAtMost(Expr a, Expr b, int depth = 2) {
  if (a == b || DifferenceRange(a, b).second <= 0) return true;
  if (depth == 0) return false;
  const auto below_b = [&](Expr operand) { return SurelyAtMost(operand, b, depth - 1); };
  const auto above_a = [&](Expr operand) { return SurelyAtMost(a, operand, depth - 1); };
  return (IsShareOfSize(a) && below_b(a.operands()[0])) ||
         (a.kind() == Kind::kMin && std::ranges::any_of(a.operands(), below_b)) ||
         (a.kind() == Kind::kMax && std::ranges::all_of(a.operands(), below_b)) ||
         (b.kind() == Kind::kMax && std::ranges::any_of(b.operands(), above_a)) ||
         (b.kind() == Kind::kMin && std::ranges::all_of(b.operands(), above_a));
}

// The operands of kind(sides...), flattened and sorted, less each that another makes redundant.
template <class Covers>
Dims NeededOperands(Kind kind, std::span<const Expr> sides, Covers covers) {
  const auto flattened = [&](const Expr& side) {
    return side.kind() == kind ? side.operands() : std::span(&side, 1);
  };
  // Those of one side have been compared with each other before.
  Dims needed(flattened(sides[0]).begin(), flattened(sides[0]).end());
  for (const Expr& side : sides.subspan(1)) {
    for (const Expr operand : flattened(side)) {
      if (std::ranges::any_of(needed, [&](Expr kept) { return covers(kept, operand); })) continue;
      std::erase_if(needed, [&](Expr kept) { return covers(operand, kept); });
      needed.push_back(operand);
    }
  }
  std::ranges::sort(needed, ComesBefore);
  return needed;
}

Expr Gather(Kind kind, Dims operands, Bounds bounds) {
  return operands.size() == 1 ? operands[0] : ExprTable::Intern(kind, std::move(operands), bounds);
}

Bounds Hull(Bounds a, Bounds b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

// Position tables are sliced to min(n, limit), which is 1 only if n is.
bool IsCappedCopy(Expr capped, Expr size) {
  if (capped.kind() != Kind::kMin) return false;
  return std::ranges::all_of(
      capped.operands(), [&](Expr operand) { return operand == size || operand.bounds().min > 1; });
}

bool DecidesBroadcast(Expr size, Expr other) {
  if (other == size || other == 1 || IsCappedCopy(other, size)) return true;
  const bool never_one = size.bounds().min > 1 || size.bounds().max < 1;
  return never_one && (size.is_constant() || !other.is_constant());
}

}  // namespace

Expr ExtremeOf(Kind kind, std::span<const Expr> sides) {
  const bool least = kind == Kind::kMin;
  const auto pick = [&](int64_t x, int64_t y) { return least ? std::min(x, y) : std::max(x, y); };
  if (sides.size() == 2 && sides[0].is_constant() && sides[1].is_constant()) {
    return pick(*sides[0].constant(), *sides[1].constant());
  }
  Dims operands = NeededOperands(kind, sides, [&](Expr kept, Expr other) {
    return least ? SurelyAtMost(kept, other) : SurelyAtMost(other, kept);
  });
  Bounds bounds = operands[0].bounds();
  for (const Expr operand : operands) {
    bounds = {pick(bounds.min, operand.bounds().min), pick(bounds.max, operand.bounds().max)};
  }
  return Gather(kind, std::move(operands), bounds);
}

Expr BroadcastOf(std::span<const Expr> sizes) {
  Dims operands = NeededOperands(Kind::kBroadcast, sizes, DecidesBroadcast);
  Bounds bounds = operands[0].bounds();
  for (const Expr operand : operands) bounds = Hull(bounds, operand.bounds());
  return Gather(Kind::kBroadcast, std::move(operands), bounds);
}

Expr Min(Expr a, Expr b) { return ExtremeOf(Kind::kMin, std::array{a, b}); }
Expr Max(Expr a, Expr b) { return ExtremeOf(Kind::kMax, std::array{a, b}); }
Expr BroadcastSize(Expr a, Expr b) { return a == b ? a : BroadcastOf(std::array{a, b}); }

Expr Equal(Expr a, Expr b) {
  if (a == b) return 1;
  const auto [min, max] = DifferenceRange(a, b);
  if (min > 0 || max < 0) return 0;
  if (ComesBefore(b, a)) std::swap(a, b);
  return ExprTable::Intern(Kind::kEqual, {a, b}, kConditionBounds);
}

Expr Less(Expr a, Expr b) {
  if (SurelyAtMost(b, a)) return 0;
  if (DifferenceRange(a, b).second < 0) return 1;
  return ExprTable::Intern(Kind::kLess, {a, b}, kConditionBounds);
}

Expr NotEqual(Expr a, Expr b) { return Not(Equal(a, b)); }
Expr LessEqual(Expr a, Expr b) { return Not(Less(b, a)); }
Expr Not(Expr condition) { return 1 - condition; }
Expr And(Expr a, Expr b) { return Min(a, b); }
Expr Or(Expr a, Expr b) { return Max(a, b); }

Expr CanBroadcast(Expr a, Expr b) {
  return a == b ? 1 : Or(Equal(a, b), Or(Equal(a, 1), Equal(b, 1)));
}

Expr Select(Expr condition, Expr then, Expr otherwise) {
  if (condition.is_constant() || then == otherwise) return condition == 0 ? otherwise : then;
  if (then == 1 && otherwise == 0) return condition;
  return ExprTable::Intern(Kind::kSelect, {condition, then, otherwise},
                           Hull(then.bounds(), otherwise.bounds()));
}

}  // namespace ge
