// A lowering that breaks a step's contract fails the compile.
#include "compiler/lowering/emit/step_operands.h"

#include <gmock/gmock.h>

#include <string>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/steps.h"

namespace ge {
namespace {

using Step = contract::Normalize;
using testing::HasSubstr;

View Floats(const Dims& dims) { return View::Dense(0, DataType::kFloat, dims); }

std::string Refusal(StepOperands& operands, bool sizes_too = true) {
  flatbuffers::FlatBufferBuilder tables;
  namespace fb = rt2::fb;
  tables.Finish(
      fb::CreateDense(tables, fb::DenseOp::Normalize, fb::CreateNormalize(tables).Union()));
  try {
    operands.Complete({fb::Op::Dense, flatbuffers::GetRoot<fb::Dense>(tables.GetBufferPointer())},
                      sizes_too);
  } catch (const rt2::Error& error) {
    return error.what();
  }
  return "";
}

TEST(StepOperands, TakeTheOrderOfTheContract) {
  StepOperands operands = {
      {Step::kY, Floats({4, 6})}, {Step::kScale, Floats({6})}, {Step::kX, Floats({4, 6})}};
  EXPECT_EQ(Refusal(operands), "");
  ASSERT_EQ(operands.inputs().size(), 3);
  EXPECT_EQ(operands.inputs()[1].rank(), 1);
  EXPECT_FALSE(operands.inputs()[2].present());
}

TEST(StepOperands, AreCheckedAsFarAsTheyAreKnown) {
  StepOperands missing = {{Step::kX, Floats({4, 6})}};
  EXPECT_THAT(Refusal(missing), HasSubstr("'y' of Normalize to be present"));
  StepOperands foreign = {{contract::Attention::kQ, Floats({4, 6})}, {Step::kY, Floats({4, 6})}};
  EXPECT_THAT(Refusal(foreign), HasSubstr("'q' is none"));
  StepOperands unequal = {{Step::kX, Floats({4, 6})}, {Step::kY, Floats({4, 7})}};
  EXPECT_THAT(Refusal(unequal), HasSubstr("'y' of Normalize to have the dims [4, 6]"));
  EXPECT_EQ(Refusal(unequal, /*sizes_too=*/false), "");
  StepOperands mistyped = {{Step::kX, View::Dense(0, DataType::kInt32, {4, 6})},
                           {Step::kY, Floats({4, 6})}};
  EXPECT_THAT(Refusal(mistyped, /*sizes_too=*/false), HasSubstr("'x' of Normalize to be float32"));
}

}  // namespace
}  // namespace ge
