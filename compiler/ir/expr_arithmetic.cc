// Sums are kept as coefficients of distinct terms, and products as a coefficient and factors.
// Products of sums are not multiplied out: that keeps them small, and lets division cancel them.
#include <algorithm>
#include <iterator>
#include <numeric>

#include "compiler/ir/expr.h"
#include "compiler/ir/expr_table.h"

namespace ge {
namespace {

using Kind = Expr::Kind;

Int128 FloorQuotient(Int128 a, Int128 b) {
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Int128 Gcd(Int128 a, Int128 b) { return b == 0 ? std::max(a, -a) : Gcd(b, a % b); }

Bounds ProductBounds(Bounds a, Bounds b) {
  const auto [min, max] = std::minmax(
      {Int128{a.min} * b.min, Int128{a.min} * b.max, Int128{a.max} * b.min, Int128{a.max} * b.max});
  return Clamp(min, max);
}

// coefficient * factors[0] * factors[1] * ..., the factors sorted and not constant.
struct Factors {
  Int128 coefficient = 1;
  Dims factors;

  static Factors OfTerm(Expr term) {
    if (term.is_constant()) return {*term.constant(), {}};
    if (term.kind() != Kind::kProduct) return {1, {term}};
    const std::span<const Expr> operands = term.operands();
    const auto coefficient = operands[0].constant();
    return {coefficient.value_or(1), {operands.begin() + (coefficient ? 1 : 0), operands.end()}};
  }

  Expr ToTerm() const {
    if (factors.empty() || coefficient == 0) return CheckedInt64(coefficient);
    if (coefficient == 1 && factors.size() == 1) return factors[0];
    Dims operands = factors;
    if (coefficient != 1) operands.insert(operands.begin(), CheckedInt64(coefficient));
    Bounds bounds = {1, 1};
    for (const Expr operand : operands) bounds = ProductBounds(bounds, operand.bounds());
    return ExprTable::Intern(Kind::kProduct, std::move(operands), bounds);
  }
};

// constant + the sum of coefficient * base, the bases sorted and distinct.
struct Linear {
  struct Term {
    Expr base;
    Int128 coefficient;
  };
  Int128 constant = 0;
  std::vector<Term> terms;

  Linear& Add(Expr expr, Int128 scale) {
    if (expr.kind() == Kind::kSum) {
      for (const Expr operand : expr.operands()) Add(operand, scale);
      return *this;
    }
    Factors split = Factors::OfTerm(expr);
    const Int128 coefficient = std::exchange(split.coefficient, 1) * scale;
    if (split.factors.empty()) {
      constant += coefficient;
      return *this;
    }
    const Expr base = split.ToTerm();
    auto place = std::ranges::lower_bound(terms, base, ComesBefore, &Term::base);
    if (place == terms.end() || place->base != base) place = terms.insert(place, {base, 0});
    place->coefficient += coefficient;
    if (place->coefficient == 0) terms.erase(place);
    return *this;
  }

  std::pair<Int128, Int128> Range() const {
    // Far past int64, yet far from overflowing when added up.
    constexpr Int128 kFar = Int128{1} << 100U;
    std::pair range = {constant, constant};
    for (const auto& [base, coefficient] : terms) {
      const Int128 at_min = std::clamp(base.bounds().min * coefficient, -kFar, kFar);
      const Int128 at_max = std::clamp(base.bounds().max * coefficient, -kFar, kFar);
      range.first += std::min(at_min, at_max);
      range.second += std::max(at_min, at_max);
    }
    return range;
  }

  Expr ToExpr() const {
    Dims operands;
    for (const auto& [base, coefficient] : terms) {
      operands.push_back(Factors{coefficient, Factors::OfTerm(base).factors}.ToTerm());
    }
    if (constant != 0 || operands.empty()) operands.emplace_back(CheckedInt64(constant));
    if (operands.size() == 1) return operands[0];
    const auto [min, max] = Range();
    return ExprTable::Intern(Kind::kSum, std::move(operands), Clamp(min, max));
  }
};

// Takes the common factor out of a sum, so that 2n+2 and n+1 share a factor.
Factors Factorize(Expr expr) {
  if (expr.kind() != Kind::kSum) return Factors::OfTerm(expr);
  Linear sum = Linear().Add(expr, 1);
  Int128 common = sum.constant;
  for (const Linear::Term& term : sum.terms) common = Gcd(common, term.coefficient);
  sum.constant /= common;
  for (Linear::Term& term : sum.terms) term.coefficient /= common;
  return {common, {sum.ToExpr()}};
}

Expr Multiply(const Factors& product) {
  if (product.factors.size() != 1 || product.coefficient == 0) return product.ToTerm();
  return Linear().Add(product.factors[0], CheckedInt64(product.coefficient)).ToExpr();
}

// The fraction a / b in its lowest terms, with a positive coefficient below.
std::pair<Expr, Expr> Cancel(Expr a, Expr b) {
  const Factors above = Factorize(a);
  const Factors below = Factorize(b);
  const Int128 common =
      Gcd(above.coefficient, below.coefficient) * (below.coefficient < 0 ? -1 : 1);
  const auto without = [&](const Factors& from, const Factors& other) {
    Factors rest = {from.coefficient / common, {}};
    std::ranges::set_difference(from.factors, other.factors, std::back_inserter(rest.factors),
                                ComesBefore);
    return Multiply(rest);
  };
  return {without(above, below), without(below, above)};
}

// Splits `a` into whole * divisor + rest, with as much as can be seen to divide in `whole`.
std::pair<Expr, Expr> SplitMultiples(Expr a, int64_t divisor) {
  const Linear sum = Linear().Add(a, 1);
  Linear whole = {.constant = FloorQuotient(sum.constant, divisor)};
  Linear rest = {.constant = sum.constant - (whole.constant * divisor)};
  for (const auto& [base, coefficient] : sum.terms) {
    if (coefficient % divisor == 0) {
      whole.terms.push_back({base, coefficient / divisor});
    } else {
      rest.terms.push_back({base, coefficient});
    }
  }
  return {whole.ToExpr(), rest.ToExpr()};
}

Bounds QuotientBounds(Bounds a, Bounds b) {
  if (b.min < 0) return {};
  const int64_t least = std::max<int64_t>(b.min, 1);
  // A divisor that may be zero may give zero.
  const auto at_most = [&](int64_t value) { return b.min == 0 ? 0 : FloorQuotient(value, b.max); };
  return Clamp(std::min(FloorQuotient(a.min, least), at_most(a.min)),
               std::max(FloorQuotient(a.max, least), at_most(a.max)));
}

Expr Quotient(Expr a, Expr b) {
  return ExprTable::Intern(Kind::kFloorDiv, {a, b}, QuotientBounds(a.bounds(), b.bounds()));
}

}  // namespace

std::pair<Int128, Int128> DifferenceRange(Expr a, Expr b) {
  if (a.is_constant() || b.is_constant()) {
    return {Int128{a.bounds().min} - b.bounds().max, Int128{a.bounds().max} - b.bounds().min};
  }
  return Linear().Add(a, 1).Add(b, -1).Range();
}

Expr SumOf(std::span<const Expr> terms) {
  Linear sum;
  for (const Expr term : terms) sum.Add(term, 1);
  return sum.ToExpr();
}

Expr operator+(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant())
    return CheckedInt64(Int128{*a.constant()} + *b.constant());
  return Linear().Add(a, 1).Add(b, 1).ToExpr();
}

Expr operator-(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant())
    return CheckedInt64(Int128{*a.constant()} - *b.constant());
  return Linear().Add(a, 1).Add(b, -1).ToExpr();
}

Expr operator-(Expr a) { return 0 - a; }

Expr operator*(Expr a, Expr b) {
  if (a.is_constant() && b.is_constant())
    return CheckedInt64(Int128{*a.constant()} * *b.constant());
  const Factors left = Factorize(a);
  const Factors right = Factorize(b);
  Factors product = {left.coefficient * right.coefficient, {}};
  std::ranges::merge(left.factors, right.factors, std::back_inserter(product.factors), ComesBefore);
  return Multiply(product);
}

Expr Product(std::span<const Expr> factors) {
  return std::accumulate(factors.begin(), factors.end(), Expr(1), std::multiplies());
}

Expr FloorDiv(Expr a, Expr b) {
  if (a == 0 || b == 0) return 0;
  if (a.is_constant() && b.is_constant())
    return CheckedInt64(FloorQuotient(*a.constant(), *b.constant()));
  const auto [above, below] = Cancel(a, b);
  if (!below.is_constant()) return Quotient(above, below);
  const auto [whole, rest] = SplitMultiples(above, *below.constant());
  return whole + Quotient(rest, below);
}

Expr FloorMod(Expr a, Expr b) {
  if (a == 0 || b == 0) return 0;
  if (a.is_constant() && b.is_constant()) {
    return CheckedInt64(*a.constant() -
                        (FloorQuotient(*a.constant(), *b.constant()) * *b.constant()));
  }
  if (Cancel(a, b).second == 1) return 0;
  const Bounds divisor = b.bounds();
  if (b.is_constant() && divisor.min > 0) a = SplitMultiples(a, divisor.min).second;
  if (a.bounds().min >= 0 && a.bounds().max < divisor.min) return a;
  const Bounds bounds = Clamp(std::min<Int128>(Int128{divisor.min} + 1, 0),
                              std::max<Int128>(Int128{divisor.max} - 1, 0));
  return ExprTable::Intern(Kind::kFloorMod, {a, b}, bounds);
}

Expr CeilDiv(Expr a, Expr b) {
  if (b.is_constant() && b.bounds().min > 0 && b.bounds().min <= kSizeBounds.max) {
    return FloorDiv(a + (b - 1), b);
  }
  return FloorDiv(a, b) + NotEqual(FloorMod(a, b), 0);
}

Expr TruncDiv(Expr a, Expr b) {
  if (a.bounds().min >= 0 && b.bounds().min >= 0) return FloorDiv(a, b);
  return FloorDiv(a, b) + And(NotEqual(FloorMod(a, b), 0), NotEqual(Less(a, 0), Less(b, 0)));
}

}  // namespace ge
