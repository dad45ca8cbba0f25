// Integer expressions over symbols: the sizes of tensors, and conditions on them.
//
// Expressions are immutable, simplified as they are built, and shared, so == is cheap. It proves
// equality, but != proves nothing: ask Provably(NotEqual(a, b)). A condition is 0 or 1. Both sides
// of a Select are evaluated, so dividing by zero gives an unspecified value and must not trap:
// whoever divides also requires that the divisor is not zero. A constant that overflows throws
// Error(kLimitExceeded).
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ge {

// Inclusive. The extremes of int64 stand for "no bound".
struct Bounds {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
  bool operator==(const Bounds&) const = default;
};

// What any size of a tensor lies within.
inline constexpr Bounds kSizeBounds = {.min = 0, .max = int64_t{1} << 48};

class Expr {
 public:
  enum class Kind : uint8_t {
    kConstant,
    kSymbol,
    kSum,  // Two or more operands, as are kProduct, kMin, kMax and kBroadcast.
    kProduct,
    kFloorDiv,
    kFloorMod,  // Has the divisor's sign.
    kMin,
    kMax,
    kBroadcast,  // The first operand that is not 1, or 1.
    kEqual,
    kLess,
    kSelect,  // Condition, then, else.
  };

  Expr(int64_t value = 0) : value_(value) {}
  // Symbols with the same name and bounds are the same symbol.
  static Expr Symbol(std::string_view name, Bounds bounds = kSizeBounds);

  Kind kind() const;
  bool is_constant() const { return term_ == nullptr; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(value_) : std::nullopt;
  }
  const std::string& symbol_name() const;
  std::span<const Expr> operands() const;
  Bounds bounds() const;
  uint64_t hash() const;  // Of the structure, so it is the same in every process.

  bool operator==(const Expr&) const = default;

 private:
  friend class ExprTable;
  struct Term;

  int64_t value_ = 0;
  const Term* term_ = nullptr;
};

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr.hash(); }
};

using Dims = std::vector<Expr>;

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
Expr FloorDiv(Expr a, Expr b);
Expr FloorMod(Expr a, Expr b);
Expr CeilDiv(Expr a, Expr b);
Expr TruncDiv(Expr a, Expr b);  // Towards zero, as C++ and ONNX's Div do.
Expr Min(Expr a, Expr b);
Expr Max(Expr a, Expr b);
Expr Product(std::span<const Expr> factors);
// The size that `a` and `b` broadcast to. It holds only where CanBroadcast(a, b) does.
Expr BroadcastSize(Expr a, Expr b);

Expr Equal(Expr a, Expr b);
Expr NotEqual(Expr a, Expr b);
Expr Less(Expr a, Expr b);
Expr LessEqual(Expr a, Expr b);
Expr Not(Expr condition);
Expr And(Expr a, Expr b);
Expr Or(Expr a, Expr b);
Expr CanBroadcast(Expr a, Expr b);
Expr Select(Expr condition, Expr then, Expr otherwise);

inline bool Provably(Expr condition) { return condition == 1; }

// The expression of that kind (neither kConstant nor kSymbol), simplified.
Expr Combine(Expr::Kind kind, std::span<const Expr> operands);

// Puts replace(symbol) in each symbol's place. With constants for all, this evaluates.
Expr Substitute(Expr expr, const std::function<Expr(Expr)>& replace);

// Each symbol once, in order of appearance.
std::vector<Expr> SymbolsOf(std::span<const Expr> exprs);

// All the values, or nothing if one is not a constant.
std::optional<std::vector<int64_t>> Constants(std::span<const Expr> exprs);
inline Dims ToDims(std::span<const int64_t> values) { return {values.begin(), values.end()}; }

// For people: very long expressions are cut short. A list prints as "[N,3]".
std::string ToString(Expr expr);
std::string ToString(std::span<const Expr> exprs);

}  // namespace ge
