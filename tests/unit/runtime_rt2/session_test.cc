#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <thread>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/model.h"
#include "tests/unit/runtime_rt2/test_plan.h"

namespace rt2 {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SessionTest : public testing::Test {
 protected:
  // It reverses three floats.
  Model Load() {
    plan_.Step(fb::CreateCopy(plan_.builder),
               {plan_.ViewOf(plan_.Input(kType, {3}), kType, {3}, {-1}, 2)},
               {plan_.ViewOf(plan_.Output(kType, {3}), kType, {3}, {1})});
    return plan_.Load();
  }

  static constexpr DataType kType = DataType::kFloat;
  const std::array<int64_t, 1> dims_ = {3};
  const std::array<float, 3> values_ = {1, 2, 3};
  const TensorView input_ = {kType, dims_, values_.data()};

 private:
  TestPlan plan_;
};

// Does something in the middle of a run.
struct Interloper final : OutputAllocator {
  explicit Interloper(std::function<void()> act) : act(std::move(act)) {}

  void* Allocate(size_t, std::span<const int64_t>, size_t) override {
    act();
    return output.data();
  }

  std::function<void()> act;
  std::array<float, 3> output = {};
};

TEST_F(SessionTest, OutlivesItsModel) {
  Session session = Load().OpenSession();
  EXPECT_THAT(session.Run({input_})[0].values<float>(), ElementsAre(3, 2, 1));
}

TEST_F(SessionTest, RefusesASecondRunAndCompletesTheFirst) {
  const Model model = Load();
  Session session = model.OpenSession();
  Interloper other_thread([&] {
    std::jthread([&] {
      EXPECT_THAT([&] { session.Run({input_}); },
                  ThrowsMessage<Error>(HasSubstr("already running")));
      EXPECT_THAT(model.Run({input_})[0].values<float>(), ElementsAre(3, 2, 1));
    }).join();
  });
  session.Run(std::span(&input_, 1), other_thread);
  EXPECT_THAT(other_thread.output, ElementsAre(3, 2, 1));
}

TEST_F(SessionTest, WorksAfterAFailure) {
  Session session = Load().OpenSession();
  Interloper failing([] { throw Error(Code::kOutOfMemory, "no room"); });
  EXPECT_THROW(session.Run(std::span(&input_, 1), failing), Error);
  EXPECT_THROW(session.Run({input_, input_}), Error);
  EXPECT_THAT(session.Run({input_})[0].values<float>(), ElementsAre(3, 2, 1));
}

}  // namespace
}  // namespace rt2
