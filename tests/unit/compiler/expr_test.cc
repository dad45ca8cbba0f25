#include "compiler/ir/expr.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

Expr N() { return Expr::Symbol("n"); }
Expr M() { return Expr::Symbol("m"); }

TEST(Expr, EqualSizesBecomeIdentical) {
  EXPECT_EQ(N() + M() - N(), M());
  EXPECT_EQ((N() + 1) * M() * 2, M() * ((N() * 2) + 2));
  EXPECT_EQ(FloorDiv(N() * M() * 768, M() * 64), N() * 12);
  EXPECT_EQ(FloorDiv((N() + 1) * M() * 4, N() + 1), M() * 4);
  EXPECT_EQ(FloorMod((N() * 6) + 5, 3), Expr(2));
  EXPECT_EQ(BroadcastSize(BroadcastSize(N(), M()), N()), BroadcastSize(M(), N()));
  EXPECT_EQ(BroadcastSize(N(), Min(N(), 512)), N());
}

TEST(Expr, AnOpenSizeMayStillBeOneOrZero) {
  EXPECT_NE(BroadcastSize(N(), M()), N());
  EXPECT_NE(BroadcastSize(N(), Min(N(), 1)), Min(N(), 1));
  EXPECT_FALSE(Provably(Less(0, N())));
  EXPECT_TRUE(Provably(LessEqual(Min(N(), M()), N())));
}

TEST(Expr, LongChainsStayNarrowAndAreRebuiltAsTheyWere) {
  using Combiner = Expr (*)(Expr, Expr);
  const std::array<std::pair<Combiner, int64_t>, 4> chains = {
      {{operator+, 3000}, {Min, 3}, {Max, 3}, {BroadcastSize, 3}}};
  for (const auto& [combine, at_three] : chains) {
    Expr chain = N();
    for (int i = 1; i < 1000; ++i) chain = combine(chain, Expr::Symbol(std::to_string(i)));
    EXPECT_LT(chain.operands().size(), 20U);
    const Expr wide = combine(chain, combine(N() * M(), M()));
    EXPECT_EQ(Substitute(wide, [](Expr symbol) { return symbol; }), wide);
    EXPECT_EQ(Substitute(chain, [](Expr) { return Expr(3); }), Expr(at_three));
  }
}

TEST(Expr, OverflowIsAnError) {
  EXPECT_THROW(Expr(INT64_MAX) + 1, rt2::Error);
  EXPECT_THROW(N() * INT64_MAX * 2, rt2::Error);
  EXPECT_EQ(Min(N(), INT64_MAX), N());
}

// An expression beside the value that plain arithmetic gives it.
struct Sample {
  Expr expr;
  int64_t value;
};

int64_t Floored(int64_t a, int64_t b) {
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Sample Draw(std::mt19937& random, const std::array<Sample, 3>& symbols, int depth) {
  if (depth == 0 || random() % 6 == 0) {
    const auto number = static_cast<int64_t>(random() % 11) - 4;
    return random() % 3 == 0 ? Sample{number, number} : symbols.at(random() % 3);
  }
  const auto [x, a] = Draw(random, symbols, depth - 1);
  const auto [y, b] = Draw(random, symbols, depth - 1);
  switch (random() % (b == 0 ? 8 : 12)) {
    case 0:
      return {x + y, a + b};
    case 1:
      return {x - y, a - b};
    case 2:
      return {x * y, a * b};
    case 3:
      return {Min(x, y), std::min(a, b)};
    case 4:
      return {Max(x, y), std::max(a, b)};
    case 5:
      return {Less(x, y), a < b ? 1 : 0};
    case 6:
      return {Select(Equal(x, y), x + 3, y), a == b ? a + 3 : b};
    case 7:
      return a == b || a == 1 || b == 1 ? Sample{BroadcastSize(x, y), a == 1 ? b : a}
                                        : Sample{x, a};
    case 8:
      return {FloorDiv(x, y), Floored(a, b)};
    case 9:
      return {FloorMod(x, y), a - (Floored(a, b) * b)};
    case 10:
      return {CeilDiv(x, y), -Floored(-a, b)};
    default:
      return {TruncDiv(x, y), a / b};
  }
}

TEST(Expr, SimplifyingKeepsTheValueAndTheBoundsHoldIt) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 20000; ++round) {
    const auto small = [&] { return static_cast<int64_t>(random() % 5); };
    const std::array<Sample, 3> symbols = {Sample{N(), small()},
                                           {Expr::Symbol("positive", {1, 5}), small() + 1},
                                           {Expr::Symbol("any", {}), small() - 2}};
    const Sample sample = Draw(random, symbols, 4);
    const Expr value = Substitute(sample.expr, [&](Expr symbol) {
      return std::ranges::find(symbols, symbol, &Sample::expr)->value;
    });
    ASSERT_EQ(value.constant(), sample.value) << ToString(sample.expr) << " in round " << round;
    ASSERT_LE(sample.expr.bounds().min, sample.value) << ToString(sample.expr);
    ASSERT_GE(sample.expr.bounds().max, sample.value) << ToString(sample.expr);
  }
}

}  // namespace
}  // namespace ge
