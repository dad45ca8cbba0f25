// What the files that simplify expressions share. Nothing else includes this.
#pragma once

#include <utility>

#include "compiler/ir/expr.h"

namespace ge {

// Int128 enough for the sum or product of any two int64, so overflow is checked once, on the way
// out.
__extension__ using Int128 = __int128;

int64_t CheckedInt64(Int128 value);  // Throws on overflow.
Bounds Clamp(Int128 min, Int128 max);

// Holds each distinct expression once, for the life of the process.
class ExprTable {
 public:
  // The operands are already simplified and in order. Bounds that leave one value give that value.
  //
  // A sum, minimum, maximum or broadcast of many operands comes back sealed, as its quotient by 1,
  // which no simplification looks into. Else a chain of n ops would list n * n / 2 operands.
  static Expr Intern(Expr::Kind kind, Dims operands, Bounds bounds, std::string_view name = "");
};

// Operands of commutative kinds are sorted by this, which makes equal expressions identical.
inline bool ComesBefore(Expr a, Expr b) { return a.hash() < b.hash(); }

// These take all their operands at once, so that a sealed expression is rebuilt as it was.
Expr SumOf(std::span<const Expr> terms);
Expr ExtremeOf(Expr::Kind kind, std::span<const Expr> sides);  // kMin or kMax.
Expr BroadcastOf(std::span<const Expr> sizes);

// The least and greatest value of a - b, after like terms cancel.
std::pair<Int128, Int128> DifferenceRange(Expr a, Expr b);

// As the kind is written in text, such as "min"; empty for those that have a sign.
std::string_view FunctionName(Expr::Kind kind);

}  // namespace ge
