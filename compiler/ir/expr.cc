#include "compiler/ir/expr.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <unordered_set>

#include "compiler/ir/expr_table.h"
#include "compiler/ir/substitution.h"
#include "runtime_rt2/base/error.h"

namespace ge {

struct Expr::Term {
  Kind kind;
  Dims operands;
  Bounds bounds;
  std::string name;
  uint64_t hash;
  int depth;

  bool operator==(const Term&) const = default;
};

namespace {

using Kind = Expr::Kind;

constexpr size_t kLongestText = 200;
constexpr int kDeepest = 16'384;      // All that walks an expression recurses.
constexpr size_t kMaxFactors = 1024;  // Each squaring doubles them.
constexpr size_t kMaxUnsealed = 16;

uint64_t Mix(uint64_t state, uint64_t value) {
  const uint64_t product = (state ^ value ^ 0x9E3779B97F4A7C15U) * 0xD6E8FEB86659FD93U;
  return (product ^ (product >> 32U)) * 0xD6E8FEB86659FD93U;
}

// Shared operands make the full text exponential in the worst case, so printing stops at a length.
void Print(Expr expr, bool is_factor, std::string& text) {
  if (text.size() > kLongestText) return;
  const Kind kind = expr.kind();
  if (kind == Kind::kConstant || kind == Kind::kSymbol) {
    text += expr.is_constant() ? std::to_string(*expr.constant()) : expr.symbol_name();
    return;
  }
  if (kind == Kind::kFloorDiv && expr.operands()[1] == 1) {
    text += '(';
    Print(expr.operands()[0], false, text);
    text += ')';
    return;
  }
  const bool bracketed = kind == Kind::kSum ? is_factor : kind != Kind::kProduct;
  text += FunctionName(kind);
  if (bracketed) text += '(';
  bool first = true;
  for (const Expr operand : expr.operands()) {
    const bool has_sign = operand.constant().value_or(0) < 0;
    if (!first && kind == Kind::kSum && !has_sign) text += '+';
    if (!first && kind != Kind::kSum) text += kind == Kind::kProduct ? '*' : ',';
    first = false;
    Print(operand, kind == Kind::kProduct, text);
  }
  if (bracketed) text += ')';
}

bool TakesOperands(Expr::Kind kind, size_t count) {
  using enum Expr::Kind;
  if (kind == kFloorDiv || kind == kFloorMod || kind == kEqual || kind == kLess) return count == 2;
  return kind == kSelect ? count == 3 : kind < kSelect && count >= 1;
}

Expr Fold(std::span<const Expr> operands, Expr (*combine)(Expr, Expr)) {
  return std::accumulate(operands.begin() + 1, operands.end(), operands.front(), combine);
}

void CollectSymbols(std::span<const Expr> exprs, std::unordered_set<Expr, ExprHash>& seen,
                    Dims& symbols) {
  for (const Expr expr : exprs) {
    if (expr.is_constant() || !seen.insert(expr).second) continue;
    if (expr.kind() == Kind::kSymbol) symbols.push_back(expr);
    CollectSymbols(expr.operands(), seen, symbols);
  }
}

}  // namespace

std::string_view FunctionName(Kind kind) {
  switch (kind) {
    case Kind::kFloorDiv:
      return "floordiv";
    case Kind::kFloorMod:
      return "mod";
    case Kind::kMin:
      return "min";
    case Kind::kMax:
      return "max";
    case Kind::kBroadcast:
      return "broadcast";
    case Kind::kEqual:
      return "equal";
    case Kind::kLess:
      return "less";
    case Kind::kSelect:
      return "select";
    default:
      return "";
  }
}

int64_t CheckedInt64(Int128 value) {
  if (value < Bounds().min || value > Bounds().max) {
    throw rt2::Error(rt2::Code::kLimitExceeded, "arithmetic on sizes overflows 64 bits");
  }
  return static_cast<int64_t>(value);
}

Bounds Clamp(Int128 min, Int128 max) {
  // Each end stays short of the other extreme, so that sure overflow does not pass for a constant.
  constexpr Bounds kAll;
  return {.min = static_cast<int64_t>(std::clamp<Int128>(min, kAll.min, kAll.max - 1)),
          .max = static_cast<int64_t>(std::clamp<Int128>(max, kAll.min + 1, kAll.max))};
}

Expr ExprTable::Intern(Kind kind, Dims operands, Bounds bounds, std::string_view name) {
  if (bounds.min == bounds.max) return bounds.min;
  uint64_t hash = Mix(Mix(static_cast<uint64_t>(kind), bounds.min), bounds.max);
  for (const char letter : name) hash = Mix(hash, static_cast<unsigned char>(letter));
  int depth = 0;
  for (const Expr operand : operands) {
    hash = Mix(hash, operand.hash());
    if (!operand.is_constant()) depth = std::max(depth, operand.term_->depth + 1);
  }
  if (depth > kDeepest || (kind == Kind::kProduct && operands.size() > kMaxFactors)) {
    throw rt2::Error(rt2::Code::kLimitExceeded,
                     "the formula of a size nests over {} deep or has over {} factors; fix the "
                     "model's sizes with --input_shape",
                     kDeepest, kMaxFactors);
  }

  struct Table {
    struct Hash {
      size_t operator()(const Expr::Term& term) const { return term.hash; }
    };
    std::mutex mutex;
    std::unordered_set<Expr::Term, Hash> terms;
  };
  // Never destroyed: a host program's graphs may outlive this library's static objects.
  static Table& table = *new Table;
  const bool sealed = kind != Kind::kProduct && operands.size() > kMaxUnsealed;
  Expr expr;
  {
    const std::scoped_lock lock(table.mutex);
    expr.term_ =
        &*table.terms.insert({kind, std::move(operands), bounds, std::string(name), hash, depth})
              .first;
  }
  return sealed ? Intern(Kind::kFloorDiv, {expr, 1}, bounds) : expr;
}

Expr Expr::Symbol(std::string_view name, Bounds bounds) {
  return ExprTable::Intern(Kind::kSymbol, {}, bounds, name);
}

Kind Expr::kind() const { return is_constant() ? Kind::kConstant : term_->kind; }
const std::string& Expr::symbol_name() const { return term_->name; }
Bounds Expr::bounds() const { return is_constant() ? Bounds{value_, value_} : term_->bounds; }
uint64_t Expr::hash() const { return is_constant() ? Mix(0, value_) : term_->hash; }

std::span<const Expr> Expr::operands() const {
  return is_constant() ? std::span<const Expr>() : term_->operands;
}

Expr Combine(Kind kind, std::span<const Expr> operands) {
  if (!TakesOperands(kind, operands.size())) {
    throw rt2::Error(rt2::Code::kCorruptModel, "an expression is damaged in its kind or operands");
  }
  switch (kind) {
    case Kind::kSum:
      return SumOf(operands);
    case Kind::kProduct:
      return Product(operands);
    case Kind::kFloorDiv:
      return Fold(operands, FloorDiv);
    case Kind::kFloorMod:
      return Fold(operands, FloorMod);
    case Kind::kMin:
    case Kind::kMax:
      return ExtremeOf(kind, operands);
    case Kind::kBroadcast:
      return BroadcastOf(operands);
    case Kind::kEqual:
      return Fold(operands, Equal);
    case Kind::kLess:
      return Fold(operands, Less);
    case Kind::kSelect:
      return Select(operands[0], operands[1], operands[2]);
    case Kind::kConstant:
    case Kind::kSymbol:
      break;
  }
  throw rt2::Error(rt2::Code::kInternal, "constants and symbols have no operands to combine");
}

Expr Substitution::operator()(Expr expr) {
  if (expr.is_constant()) return expr;
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  Dims operands;
  for (const Expr operand : expr.operands()) operands.push_back((*this)(operand));
  const Expr result =
      expr.kind() == Kind::kSymbol ? replace_(expr) : Combine(expr.kind(), operands);
  return done_[expr] = result;
}

Expr Substitute(Expr expr, const std::function<Expr(Expr)>& replace) {
  return Substitution(replace)(expr);
}

Dims SymbolsOf(std::span<const Expr> exprs) {
  std::unordered_set<Expr, ExprHash> seen;
  Dims symbols;
  CollectSymbols(exprs, seen, symbols);
  return symbols;
}

std::optional<std::vector<int64_t>> Constants(std::span<const Expr> exprs) {
  std::vector<int64_t> values;
  values.reserve(exprs.size());
  for (const Expr expr : exprs) {
    if (!expr.is_constant()) return std::nullopt;
    values.push_back(*expr.constant());
  }
  return values;
}

std::string ToString(Expr expr) {
  std::string text;
  Print(expr, false, text);
  return text.size() > kLongestText ? text.substr(0, kLongestText) + "..." : text;
}

std::string ToString(std::span<const Expr> exprs) {
  return "[" + rt2::Join(exprs, ",", [](Expr expr) { return ToString(expr); }) + "]";
}

}  // namespace ge
