// Weight tables that no compiler writes, and the features that a plan needs.
#include <gmock/gmock.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/format/features.h"
#include "tests/unit/runtime_rt2/test_plan.h"

namespace rt2 {
namespace {

using testing::HasSubstr;
using testing::Not;
using enum DataType;
using enum Encoding;

// y [1, 4] = x [1, 2] times the second of two weights, which takes 128 bytes as panels.
struct Product {
  uint64_t offset = 64;
  DataType dtype = kFloat;
  TestPlan::Sizes dims = {2, 4};
  Encoding encoding = kPanels;
  fb::BufferKind kind = fb::BufferKind::Weights;
  uint32_t row = 1;
  Encoding view_encoding = kPanels;
  TestPlan::Sizes view_dims = {2, 4};
  TestPlan::Sizes strides = {0, 0};
  int64_t base = 0;

  Model Load(TestPlan& plan) const {
    plan.Weight(0, kFloat, {3}, kPlain);
    plan.Weight(offset, dtype, dims, encoding);
    const TestPlan::View absent = plan.ViewOf(0, kUndefined, {}, {});
    const uint32_t w = plan.Buffer(kind, row);
    plan.Step(
        fb::CreateDense(plan.builder, fb::DenseOp::MatMul, fb::CreateMatMul(plan.builder).Union()),
        {plan.ViewOf(plan.Input(kFloat, {1, 2}), kFloat, {1, 2}, {2, 1}),
         plan.ViewOf(w, kFloat, view_dims, strides, 0, base, view_encoding), absent, absent,
         absent},
        {plan.ViewOf(plan.Output(kFloat, {1, 4}), kFloat, {1, 4}, {4, 1})});
    alignas(kWeightAlignment) static constexpr std::byte kSection[256] = {};
    plan.weight_section = kSection;
    return plan.Load();
  }
};

std::string Refusal(const Product& product) {
  try {
    TestPlan plan;
    const TestPlan::Sizes dims = {1, 2};
    product.Load(plan).Run({{kFloat, dims, std::vector<float>(2).data()}});
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(WeightTable, RowsMustLieInTheSection) {
  EXPECT_EQ(Refusal({}), "");
  EXPECT_EQ(Refusal({.offset = 128}), "");
  // Plain, it would fit.
  EXPECT_THAT(Refusal({.offset = 192}), HasSubstr("weights within the file"));
  EXPECT_THAT(Refusal({.offset = UINT64_MAX - 63}), HasSubstr("weights within the file"));
  EXPECT_THAT(Refusal({.offset = 32}), HasSubstr("aligned weights"));
  EXPECT_THAT(Refusal({.offset = 0}), HasSubstr("do not overlap"));
  EXPECT_THAT(Refusal({.dims = {-2, 4}}), HasSubstr("within the limits"));
  EXPECT_THAT(Refusal({.dims = {INT64_MAX, 4}}), HasSubstr("within the limits"));
  EXPECT_THAT(Refusal({.dims = {8}}), HasSubstr("packed matrices"));
  EXPECT_THAT(Refusal({.dtype = kInt8}), HasSubstr("a type that its encoding holds"));
  EXPECT_THAT(Refusal({.encoding = Encoding{200}}), HasSubstr("a known encoding"));
}

TEST(WeightTable, ViewsMustAgreeWithTheirRow) {
  EXPECT_THAT(Refusal({.row = 2}), HasSubstr("weights in range"));
  EXPECT_THAT(Refusal({.view_encoding = kPlain}), HasSubstr("the encoding of their weight"));
  EXPECT_THAT(Refusal({.dtype = kInt32}), HasSubstr("a weight's own type"));
  EXPECT_THAT(Refusal({.dims = {2, 5}}), HasSubstr("the dims of their weight"));
  EXPECT_THAT(Refusal({.strides = {4, 1}}), HasSubstr("whole and aligned"));
  EXPECT_THAT(Refusal({.base = 4}), HasSubstr("whole and aligned"));
  EXPECT_THAT(Refusal({.base = 64}), HasSubstr("views within their buffers"));
  // Within the section, but past the end of its own row.
  EXPECT_THAT(Refusal({.row = 0, .view_encoding = kPlain, .strides = {4, 1}}),
              HasSubstr("views within their buffers"));
}

TEST(WeightTable, OnlyItsRowsAreScaled) {
  EXPECT_THAT(Refusal({.kind = fb::BufferKind::Work, .row = 0, .view_encoding = kScaledInt8}),
              HasSubstr("no encoding but panels in work memory"));
}

TEST(Features, AreWhatThePlanUses) {
  TestPlan plan;
  const std::string list = FeatureList(Product().Load(plan).plan());
  for (const char* used : {"DenseOp.MatMul\n", "Encoding.panels\n", "Plan.weights\n"})
    EXPECT_THAT(list, HasSubstr(used));
  for (const char* unused : {"DenseOp.Conv", "Encoding.int8_panels", "MatMul.epilogue"})
    EXPECT_THAT(list, Not(HasSubstr(unused)));
  EXPECT_NO_THROW(RequireFeatures(list));
}

TEST(Features, UnknownOnesAreNamed) {
  for (const std::string name :
       {"DenseOp.Fft", "Conv.layout", "Encoding.int3", "DataType.float8", "ActivationKind.mish",
        "Hologram.axis", "Encoding.", "telepathy"}) {
    EXPECT_THAT([&] { RequireFeatures("Conv.direct\n" + name + "\nOp.Copy\n"); },
                testing::ThrowsMessage<Error>(HasSubstr("lacks: " + name + ";")));
  }
}

}  // namespace
}  // namespace rt2
