// The runtime has no element-wise instruction that the compiler never writes.
#include <gtest/gtest.h>

#include <cstdint>
#include <set>
#include <string>

#include "compiler/ir/text_form.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/lowering/lowered_model.h"
#include "runtime_rt2/base/text.h"
#include "runtime_rt2/cpu/elementwise/array_ops.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/vectors.h"

namespace ge {
namespace {

using rt2::fb::ScalarOp;

constexpr const char* kOfOneFloat[] = {
    "Abs",  "Acos",  "Acosh",   "Asin",  "Asinh", "Atan",     "Atanh",    "Ceil", "Cos",   "Cosh",
    "Erf",  "Exp",   "Expm1",   "Floor", "Gelu",  "GeluTanh", "IsNan",    "Log",  "Log1p", "Neg",
    "Relu", "Round", "Sigmoid", "Sign",  "Sin",   "Sinh",     "Softplus", "Sqrt", "Tan",   "Tanh"};
constexpr const char* kOfTwoIntegers[] = {"Add",  "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal",
                                          "Less", "LessEqual",  "Maximum",   "Minimum",    "Mod",
                                          "Mul",  "Pow",        "RealDiv",   "Sub"};
constexpr const char* kOthers[] = {
    "y = Add(x, float32[]{2})",
    "y = BitwiseNot(i)",
    "y = BitShift(i, j, direction=\"LEFT\")",
    "y = BitShift(i, j, direction=\"RIGHT\")",
    "y = Cast(x, dst_type=int32)",
    "y = Mod(i, j, fmod=1)",
    "y = Shape(x)",
    "c = Less(i, j)  y = SelectV2(c, i, j)",
};

void CollectInstructions(const std::string& body, std::set<ScalarOp>& written) {
  const auto graph =
      ParseGraph("graph(x: float32[N], i: int32[4], j: int32[4]) {" + body + " return y}");
  const LoweredModel model = LowerModel(*graph, {}, kEvaluator);
  for (const auto* block : *rt2::fb::GetPlan(model.plan.data())->blocks()) {
    for (const auto* segment : rt2::OrEmpty(block->segments())) {
      for (const auto* step : rt2::OrEmpty(segment->steps())) {
        const rt2::fb::Elementwise* program = step->op_as_Elementwise();
        if (program == nullptr) continue;
        for (const auto* instruction : rt2::OrEmpty(program->instructions())) {
          written.insert(instruction->op());
        }
      }
    }
  }
}

TEST(ScalarOps, EachThatHasANameOrAKernelIsWrittenForSomeGraph) {
  std::set<ScalarOp> written;
  for (const char* op : kOfOneFloat) CollectInstructions(rt2::Text("y = {}(x)", op), written);
  for (const char* op : kOfTwoIntegers) CollectInstructions(rt2::Text("y = {}(i, j)", op), written);
  for (const char* body : kOthers) CollectInstructions(body, written);
  for (int number = 0; number <= UINT8_MAX; ++number) {
    const auto op = static_cast<ScalarOp>(number);
    const std::string name = rt2::fb::EnumNameScalarOp(op);
    bool exists = !name.empty();
    for (const DataType held : {DataType::kFloat, DataType::kDouble, DataType::kInt64}) {
      exists = exists || rt2::FindArrayOp(op, held) != nullptr;
    }
    EXPECT_EQ(written.contains(op), exists)
        << "ScalarOp " << number << " " << name
        << ": add a graph above for which the compiler writes it, or delete it";
  }
}

}  // namespace
}  // namespace ge
