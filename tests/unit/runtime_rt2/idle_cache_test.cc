#include "runtime_rt2/executor/idle_cache.h"

#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <memory>

namespace rt2 {
namespace {

// Its use count tells how many objects live.
using Token = std::shared_ptr<int>;
using Cache = IdleCache<Token>;

void BorrowAtOnce(Cache& cache, const Token& token, size_t callers) {
  std::deque<Cache::Loan> loans;
  for (size_t caller = 0; caller < callers; ++caller) {
    std::unique_ptr<Token>& object = loans.emplace_back(cache, caller).object;
    if (!object) object = std::make_unique<Token>(token);
  }
}

TEST(IdleCache, CallersThatTakeTurnsShareOneObject) {
  const Token token = std::make_shared<int>();
  Cache cache(4, std::chrono::hours(1));
  BorrowAtOnce(cache, token, 1);
  for (size_t caller = 0; caller < 10; ++caller) EXPECT_TRUE(Cache::Loan(cache, caller).object);
  EXPECT_EQ(token.use_count() - 1, 1);
}

TEST(IdleCache, KeepsNoMoreThanTwoForEachSlot) {
  const Token token = std::make_shared<int>();
  {
    Cache cache(4, std::chrono::hours(1));
    BorrowAtOnce(cache, token, 100);
    EXPECT_EQ(token.use_count() - 1, 8);
  }
  EXPECT_EQ(token.use_count() - 1, 0);
}

TEST(IdleCache, DropsWhatHasLainIdleTooLong) {
  const Token token = std::make_shared<int>();
  Cache cache(4, std::chrono::nanoseconds(0));
  BorrowAtOnce(cache, token, 4);
  EXPECT_EQ(token.use_count() - 1, 1);
}

}  // namespace
}  // namespace rt2
