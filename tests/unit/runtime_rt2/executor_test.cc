// Plans that no compiler writes, and strided operands of every kind.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/container.h"
#include "runtime_rt2/format/limits.h"
#include "tests/unit/runtime_rt2/test_plan.h"

namespace rt2 {
namespace {

using Sizes = TestPlan::Sizes;
using testing::HasSubstr;
constexpr DataType kFloat = DataType::kFloat;

// The message with which a plan from 8 floats to 8 floats is refused.
std::string Refusal(const std::function<void(TestPlan&, uint32_t x, uint32_t y)>& build) {
  TestPlan plan;
  const Sizes dims = {8};
  const uint32_t x = plan.Input(kFloat, dims);
  build(plan, x, plan.Output(kFloat, dims));
  try {
    plan.Load({.threads = 1, .iteration_limit = 10})
        .Run({{kFloat, dims, std::vector<float>(8).data()}});
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::string RefusalToCopy(int64_t size, int64_t stride, int64_t offset, int64_t base = 0) {
  return Refusal([&](TestPlan& plan, uint32_t x, uint32_t y) {
    plan.Step(fb::CreateCopy(plan.builder),
              {plan.ViewOf(x, kFloat, {size}, {stride}, offset, base)},
              {plan.ViewOf(y, kFloat, {size}, {0})});
  });
}

TEST(UntrustedPlan, ViewsMustLieInTheirBuffers) {
  EXPECT_EQ(RefusalToCopy(8, 1, 0), "");
  EXPECT_EQ(RefusalToCopy(8, -1, 7), "");
  EXPECT_EQ(RefusalToCopy(0, 1, 1000), "");
  EXPECT_THAT(RefusalToCopy(8, 1, 1), HasSubstr("views within their buffers"));
  EXPECT_THAT(RefusalToCopy(8, -1, 6), HasSubstr("views within their buffers"));
  EXPECT_THAT(RefusalToCopy(1, 1, 0, 32), HasSubstr("views within their buffers"));
  EXPECT_THAT(RefusalToCopy(1 << 17, int64_t{1} << 47, 0), HasSubstr("views within their buffers"));
  EXPECT_THAT(RefusalToCopy(2, INT64_MIN, 0), HasSubstr("strides within the limits"));
  EXPECT_THAT(RefusalToCopy(1, 1, 0, 2), HasSubstr("aligned views"));
  EXPECT_THAT(RefusalToCopy(-1, 1, 0), HasSubstr("negative size"));
  EXPECT_THAT(RefusalToCopy(INT64_MAX, 0, 0), HasSubstr("beyond the limit"));
}

TEST(OmStream, WritesNoFileThatTheLoaderWouldRefuse) {
  const auto start = [] { OmStream([](auto) { ADD_FAILURE(); }, {}, kMaxFileBytes + 1); };
  EXPECT_THAT(start, testing::ThrowsMessage<Error>(HasSubstr("the limits are")));
}

TEST(UntrustedPlan, InputsAreReadOnly) {
  const auto build = [](TestPlan& plan, uint32_t x, uint32_t y) {
    plan.Step(fb::CreateCopy(plan.builder), {plan.ViewOf(y, kFloat, {8}, {1})},
              {plan.ViewOf(x, kFloat, {8}, {1})});
  };
  EXPECT_THAT(Refusal(build), HasSubstr("no writes to inputs or weights"));
}

TEST(UntrustedPlan, UnreservedMemoryCannotBeUsed) {
  const auto build = [](TestPlan& plan, uint32_t x, uint32_t) {
    plan.Step(fb::CreateCopy(plan.builder), {plan.ViewOf(x, kFloat, {8}, {1})},
              {plan.ViewOf(plan.Buffer(fb::BufferKind::Work), kFloat, {8}, {1})});
  };
  EXPECT_THAT(Refusal(build), HasSubstr("views within their buffers"));
}

TEST(UntrustedPlan, RegistersAreInRangeAndDoNotOverflow) {
  const auto compute = [](fb::IntegerOp op, int64_t a, int64_t b, uint32_t result = 0) {
    return Refusal([=](TestPlan& plan, uint32_t, uint32_t) {
      plan.program.emplace_back(op, result, plan.Register(a), plan.Register(b), 0);
    });
  };
  EXPECT_THAT(compute(fb::IntegerOp::Add, 1, 1, 1000), HasSubstr("registers in range"));
  EXPECT_THAT(compute(fb::IntegerOp::Mul, INT64_MAX, 2), HasSubstr("overflows"));
  EXPECT_THAT(compute(fb::IntegerOp::FloorDiv, INT64_MIN, -1), HasSubstr("overflows"));
  EXPECT_THAT(compute(fb::IntegerOp::Check, 0, 0), HasSubstr("checks in range"));
  EXPECT_EQ(compute(fb::IntegerOp::FloorMod, INT64_MIN, -1), "");
  EXPECT_EQ(compute(fb::IntegerOp::FloorDiv, 1, 0), "");
}

TEST(UntrustedPlan, LoopsCannotRecurseOrRunForEver) {
  const auto loop_over = [](uint32_t body) {
    return Refusal([=](TestPlan& plan, uint32_t, uint32_t) {
      plan.loop = fb::CreateLoop(plan.builder, plan.Register(1), body);
    });
  };
  EXPECT_THAT(loop_over(0), HasSubstr("blocks that form a tree"));
  EXPECT_THAT(loop_over(1), HasSubstr("iteration_limit of 10"));
}

TEST(UntrustedPlan, ScalarProgramsAreTypeChecked) {
  const auto apply = [](fb::ScalarOp op, DataType dtype, uint16_t operand) {
    return Refusal([=](TestPlan& plan, uint32_t x, uint32_t y) {
      const std::vector<fb::ScalarInstruction> program = {
          {op, static_cast<uint8_t>(dtype), operand, 0, 0, 0}};
      const std::vector<uint16_t> results = {1};
      plan.Step(fb::CreateElementwiseDirect(plan.builder, &program, &results),
                {plan.ViewOf(x, kFloat, {8}, {1})}, {plan.ViewOf(y, kFloat, {8}, {1})});
    });
  };
  EXPECT_EQ(apply(fb::ScalarOp::Neg, kFloat, 0), "");
  EXPECT_THAT(apply(fb::ScalarOp::Neg, kFloat, 1), HasSubstr("earlier values"));
  EXPECT_THAT(apply(fb::ScalarOp::Neg, DataType::kDouble, 0), HasSubstr("agree in type"));
  EXPECT_THAT(apply(fb::ScalarOp::Cast, DataType::kDouble, 0), HasSubstr("types of the outputs"));
  EXPECT_THAT(apply(fb::ScalarOp::Xor, kFloat, 0), HasSubstr("defined for its type"));
  EXPECT_THAT(apply(fb::ScalarOp::Argument, kFloat, 0), HasSubstr("an argument for each"));
}

// Axes in any order, reversed, spaced out and, for an input, broadcast.
struct Layout {
  Layout(const Sizes& dims, bool may_broadcast, std::mt19937& random)
      : dims(dims), strides(dims.size()) {
    std::vector<size_t> order(dims.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0) std::ranges::shuffle(order, random);
    for (const size_t axis : order) {
      if (may_broadcast && random() % 5 == 0) continue;
      if (random() % 8 == 0) elements *= 2;
      strides[axis] = random() % 8 == 0 ? -elements : elements;
      if (strides[axis] < 0) offset += elements * (dims[axis] - 1);
      elements *= dims[axis];
    }
  }

  // Of the element at a row-major position in `all_dims`, which may be larger where dims are 1.
  int64_t IndexOf(int64_t position, const Sizes& all_dims) const {
    int64_t index = offset;
    for (size_t axis = dims.size(); axis-- > 0; position /= all_dims[axis]) {
      index += position % all_dims[axis] % dims[axis] * strides[axis];
    }
    return index;
  }

  TestPlan::View AsInput(TestPlan& plan) const {
    return plan.ViewOf(plan.Input(kFloat, {elements}), kFloat, dims, strides, offset);
  }
  TestPlan::View AsOutput(TestPlan& plan) const {
    return plan.ViewOf(plan.Output(kFloat, {elements}), kFloat, dims, strides, offset);
  }
  TensorView Feed(const std::vector<float>& values) const {
    return {kFloat, {&elements, 1}, values.data()};
  }

  Sizes dims, strides;
  int64_t offset = 0, elements = 1;
};

class StridedOperands : public testing::TestWithParam<int> {
 protected:
  StridedOperands() {
    const Sizes choices = {1, 2, 3, 4, 7, 16, 17, 33, 64, 130, 600, 20011};
    for (int tries = 0; tries < 4; ++tries) {
      const int64_t size = choices[random() % choices.size()];
      if (count * size > 100'000) continue;
      dims.push_back(size);
      count *= size;
    }
  }

  // Small integers, so that sums are exact in any order.
  std::vector<float> Values(const Layout& layout) {
    std::vector<float> values(layout.elements);
    for (float& value : values) value = static_cast<float>(random() % 101) - 50;
    return values;
  }

  std::mt19937 random{static_cast<unsigned>(GetParam())};
  Sizes dims;
  int64_t count = 1;
  TestPlan plan;
};

TEST_P(StridedOperands, CopyAndElementwise) {
  const Layout a(dims, true, random), b(dims, true, random), copy(dims, false, random),
      difference(dims, false, random);
  const TestPlan::View a_view = a.AsInput(plan), b_view = b.AsInput(plan);
  plan.Step(fb::CreateCopy(plan.builder), {a_view}, {copy.AsOutput(plan)});
  const std::vector<fb::ScalarInstruction> program = {{fb::ScalarOp::Sub, 0, 0, 1, 0, 0}};
  const std::vector<uint16_t> results = {2};
  plan.Step(fb::CreateElementwiseDirect(plan.builder, &program, &results), {a_view, b_view},
            {difference.AsOutput(plan)});

  const std::vector<float> as = Values(a), bs = Values(b);
  const std::vector<Tensor> outputs = plan.Load({.threads = 3}).Run({a.Feed(as), b.Feed(bs)});
  for (int64_t i = 0; i < count; ++i) {
    ASSERT_EQ(outputs[0].values<float>()[copy.IndexOf(i, dims)], as[a.IndexOf(i, dims)]);
    ASSERT_EQ(outputs[1].values<float>()[difference.IndexOf(i, dims)],
              as[a.IndexOf(i, dims)] - bs[b.IndexOf(i, dims)]);
  }
}

TEST_P(StridedOperands, Reduce) {
  const uint32_t axes = random() % (1U << dims.size());
  Sizes reduced = dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if ((axes >> axis & 1U) != 0) reduced[axis] = 1;
  }
  const Layout x(dims, true, random), y(reduced, false, random);
  const bool sum = random() % 2 == 0;
  plan.Step(fb::CreateReduce(plan.builder, sum ? fb::ReduceOp::Sum : fb::ReduceOp::Max, axes),
            {x.AsInput(plan)}, {y.AsOutput(plan)});

  const std::vector<float> xs = Values(x);
  std::vector<float> expected(y.elements, sum ? 0 : -1000);
  for (int64_t i = 0; i < count; ++i) {
    float& total = expected[y.IndexOf(i, dims)];
    total = sum ? total + xs[x.IndexOf(i, dims)] : std::max(total, xs[x.IndexOf(i, dims)]);
  }
  const std::vector<Tensor> outputs = plan.Load({.threads = 3}).Run({x.Feed(xs)});
  for (int64_t i = 0; i < count; ++i) {
    ASSERT_EQ(outputs[0].values<float>()[y.IndexOf(i, dims)], expected[y.IndexOf(i, dims)]);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, StridedOperands, testing::Range(0, 120));

}  // namespace
}  // namespace rt2
