// Each step's contract, against operands that a damaged file could describe.
#include <gmock/gmock.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/contract.h"
#include "runtime_rt2/contracts/steps.h"

namespace rt2 {
namespace {

using enum DataType;
using Builder = flatbuffers::FlatBufferBuilder;
using Sizes = std::vector<int64_t>;
using testing::HasSubstr;

// What a contract leaves open about an operand.
enum Freedom : uint8_t {
  kNone = 0,
  kAnyStrides = 1U,
  kAnyLeadingSize = 2U,
  kAnyLastSize = 4U,
  kAnyType = 8U,
  kAnyRank = 16U,
};

struct Shape {
  DataType dtype = kUndefined;
  Sizes dims;
  unsigned freedom = kNone;
  Encoding encoding = Encoding::kPlain;
  int64_t last_stride = 1;
};

struct Step {
  template <class Create>
  Step(Create create, std::vector<Shape> all, size_t output_count = 1, Sizes integers = {})
      : operands(std::move(all)), outputs(output_count), arguments(std::move(integers)) {
    Finish(create(*builder));
  }

  template <class Table>
  void Finish(flatbuffers::Offset<Table> op) {
    if constexpr (contract::kIsDense<Table>) {
      Finish(fb::CreateDense(*builder, fb::DenseOpTraits<Table>::enum_value, op.Union()));
    } else {
      type = fb::OpTraits<Table>::enum_value;
      builder->Finish(op);
    }
  }

  Contract contract() const {
    return {type, flatbuffers::GetRoot<flatbuffers::Table>(builder->GetBufferPointer())};
  }

  // Empty if the contract holds.
  std::string Refusal() const {
    std::vector<Sizes> strides(operands.size());
    std::vector<Operand> views;
    for (const Shape& shape : operands) {
      Sizes& own = strides[views.size()];
      own.assign(shape.dims.size(), shape.encoding == Encoding::kPlain ? shape.last_stride : 0);
      for (size_t axis = own.size(); axis-- > 1;) own[axis - 1] = own[axis] * shape.dims[axis];
      views.push_back({shape.dtype, shape.dims, own, shape.encoding});
    }
    const std::span all(views);
    const StepShapes shapes = {all.first(all.size() - outputs), all.last(outputs), arguments};
    try {
      contract().CheckTypes(shapes);
      contract().CheckSizes(shapes);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  std::shared_ptr<Builder> builder = std::make_shared<Builder>();
  fb::Op type = fb::Op::NONE;
  std::vector<Shape> operands;  // The inputs, and then the outputs.
  size_t outputs;
  Sizes arguments;
};

Shape Strided(DataType dtype, Sizes dims, unsigned more = kNone) {
  return {dtype, std::move(dims), kAnyStrides | more};
}
Shape Floats(Sizes dims) { return {kFloat, std::move(dims)}; }
Shape Panels(Sizes dims) { return {kFloat, std::move(dims), kAnyStrides, Encoding::kPanels}; }
Shape Int8Panels(Sizes dims) {
  return {kInt8, std::move(dims), kAnyStrides, Encoding::kInt8Panels};
}

auto Window(Builder& b, int32_t kernel, int32_t stride = 1) {
  const std::vector<fb::WindowAxis> axes = {{1, 1, 1}, {kernel, stride, 1}, {kernel, 1, 1}};
  return b.CreateVectorOfStructs(axes);
}

std::vector<Step> GeneralSteps() {
  const Shape x = Strided(kFloat, {4, 6});
  const Shape count = {kInt64, {}};
  const Shape indices = Strided(kInt32, {4, 6});
  const Shape data = Strided(kFloat, {4, 6, 9}, kAnyLastSize);
  const Shape vector = Strided(kInt64, {4});
  const Shape any_dense = {kFloat, {4, 6}, kAnyLeadingSize | kAnyLastSize | kAnyType | kAnyRank};
  const auto add = [](Builder& b) {
    const std::vector<fb::ScalarInstruction> program = {{fb::ScalarOp::Add, 0, 0, 1, 0, 0}};
    const std::vector<uint16_t> results = {2};
    return fb::CreateElementwiseDirect(b, &program, &results);
  };
  const auto overwrite = [](Builder& b) {
    const std::vector<fb::CustomResult> results = {{0, 2, 0}};
    return fb::CreateCustomDirect(b, "Op", fb::CustomFunction::Run, "{}", 0, &results, true);
  };
  return {
      {fb::CreateCopy, {x, x}},
      {fb::CreateIota, {Strided(kInt64, {4}, kAnyLeadingSize | kAnyLastSize)}},
      {fb::CreateRandomBits, {{kUint64, {}}}},
      {[](Builder& b) { return fb::CreateReduce(b, fb::ReduceOp::Sum, 2); },
       {Strided(kFloat, {4, 6}, kAnyLastSize), Strided(kFloat, {4, 1})}},
      {[](Builder& b) { return fb::CreateCumulate(b); }, {x, x}},
      {fb::CreateGather, {data, indices, x}},
      {[](Builder& b) { return fb::CreateWeightedGather(b); },
       {data, Strided(kInt64, {4, 6, 2}), Strided(kFloat, {4, 6, 2}), x}},
      {[](Builder& b) {
         const std::vector<fb::Tree> trees = {{0, 1, 0, 2}};
         return fb::CreateForestDirect(b, &trees, fb::ReduceOp::Sum, 6, 3, 4, 2);
       },
       {{kFloat, {4, 6}, kAnyLastSize}, {kUint32, {3, 4}}, Floats({4}), Floats({4, 2})}},
      {[](Builder& b) { return fb::CreateScatter(b); }, {x, indices, data}},
      {fb::CreateNonZero,
       {Strided(kBool, {4, 6}), Strided(kInt64, {2, 24}, kAnyLastSize), count},
       2},
      {[](Builder& b) { return fb::CreateTopK(b); },
       {Strided(kFloat, {4, 6}, kAnyLastSize), x, Strided(kInt64, {4, 6})},
       2},
      {[](Builder& b) { return fb::CreateUnique(b); },
       {Strided(kFloat, {4, 6}, kAnyLastSize | kAnyType), vector, vector, vector, count},
       4},
      {[](Builder& b) { return fb::CreateNonMaxSuppression(b); },
       {Strided(kFloat, {2, 5, 4}), Strided(kFloat, {2, 3, 5}), count, Floats({}), Floats({}),
        Strided(kInt64, {30, 3}, kAnyLeadingSize), count},
       2},
      {add, {x, x, x}},
      {overwrite, {Floats({4, 6}), Floats({4, 6}), {kInt64, {2}}}, 2},
      {[](Builder& b) { return fb::CreatePartDirect(b, "npu", "part"); },
       {{kUint8, {9}, kAnyLeadingSize | kAnyLastSize}, any_dense, any_dense}},
  };
}

std::vector<Step> RowSteps() {
  const Shape rows = Floats({4, 6});
  const Shape heads = Floats({2, 4, 3, 6});
  return {
      {[](Builder& b) { return fb::CreateSoftmax(b); }, {rows, rows}},
      {[](Builder& b) { return fb::CreateNormalize(b); }, {rows, Floats({6}), Floats({6}), rows}},
      {[](Builder& b) { return fb::CreateGroupNorm(b, 2); },
       {Floats({2, 4, 6}), Floats({6}), Floats({6}), Floats({2, 4, 6})}},
      {fb::CreateDynamicQuantize, {rows, {kUint8, {4, 6}}, Floats({}), {kUint8, {}}}, 3},
      {fb::CreateRotary, {heads, heads, heads, heads}},
      {[](Builder& b) { return fb::CreateAttention(b); },
       {heads, Strided(kFloat, {2, 2, 5, 6}), Strided(kFloat, {2, 2, 5, 6}),
        Strided(kFloat, {2, 4, 3, 5}), Strided(kBool, {2, 4, 3, 5}), heads}},
  };
}

std::vector<Step> ByteSteps() {
  static const fb::Rounding kRounding(3, 0, 255);
  static const fb::Residual kTerms(1, 2, 3, kRounding);
  static const std::vector<uint8_t> kTable(256);
  const Shape bytes = Strided(kUint8, {4, 6});
  const Shape floats = Strided(kFloat, {4, 6});
  return {
      {[](Builder& b) { return fb::CreateQuantize(b, 1, &kRounding); },
       {floats, floats, floats, bytes}},
      {[](Builder& b) { return fb::CreateMapBytesDirect(b, &kTable); }, {bytes, bytes}},
      {[](Builder& b) { return fb::CreateCombineBytes(b, &kTerms); }, {bytes, bytes, bytes}},
      {[](Builder& b) { return fb::CreateQuantizedMean(b); },
       {{kUint8, {2, 4, 6}}, Floats({2, 6})}},
  };
}

// With 20 output channels.
std::vector<Shape> QuantizedOperands(const Shape& x, const Shape& w, const Shape& y) {
  return {x,
          w,
          Floats({20}),
          y,
          {},
          {kUint8, {}},
          Floats({}),
          {kInt32, {3, 20}},
          {kInt8, {20}},
          Floats({20}),
          y};
}

std::vector<Step> ProductSteps() {
  const Shape codes = {kUint8, {40, 20}, kAnyStrides, Encoding::kUint4Panels};
  const Shape scales = {kFloat16, {2, 3, 16}}, zeros = {kUint8, scales.dims};
  const Sizes pads(3);
  const Shape bias = Floats({20});
  const Shape rows = Floats({2, 5, 20});
  const Shape x = Floats({2, 1, 3, 3, 8});
  const Shape y = Floats({2, 1, 3, 3, 20});
  const Shape bytes = {kUint8, y.dims};
  const auto matmul = [](Builder& b) { return fb::CreateMatMul(b); };
  const auto quantized_conv = [](bool depthwise) {
    return [=](Builder& b) {
      return fb::CreateQuantizedConv(b, Window(b, 2), fb::CreateRequantization(b), depthwise);
    };
  };
  const Shape left = Strided(kFloat, {2, 5, 8});
  return {
      {matmul, {left, Strided(kFloat, {2, 8, 20}), bias, rows, rows, rows}},
      {matmul, {left, Panels({8, 20}), bias, rows, rows, rows}},
      {[](Builder& b) { return fb::CreateMatMul(b, 0, /*transposed=*/true); },
       {left, Panels({20, 8}), bias, rows, rows, rows}},
      {[](Builder& b) { return fb::CreateLookup(b); },
       {{kFloat, {8, 20}, kAnyStrides | kAnyLeadingSize, Encoding::kScaledInt8},
        Strided(kInt32, {5}),
        Strided(kInt8, {5, 20})}},
      {[](Builder& b) { return fb::CreateBlockMatMul(b, fb::CreateBlockCoding(b, 16)); },
       {Strided(kFloat, {5, 40}), codes, bias, Floats({5, 20}), Floats({5, 20}), scales, zeros,
        Floats({5, 20})}},
      {[](Builder& b) { return fb::CreateBlockLookup(b, fb::CreateBlockCoding(b, 16)); },
       {{kUint8, codes.dims, kAnyStrides | kAnyLastSize, codes.encoding},
        Strided(kInt32, {5}),
        scales,
        zeros,
        Strided(kFloat, {5, 40})}},
      {fb::CreatePackPanels, {left, Panels({2, 5, 8})}},
      {[](Builder& b) { return fb::CreateConv(b, Window(b, 1)); },
       {x, Panels({1, 8, 20}), bias, y, y, Floats({2, 8}), y},
       1,
       pads},
      {[](Builder& b) { return fb::CreateDepthwiseConv(b, Window(b, 3)); },
       {x, Panels({9, 20}), bias, Panels({8, 20}), bias, y, Floats({2, 1, 3, 1, 20})},
       2,
       pads},
      {[](Builder& b) { return fb::CreatePool(b, Window(b, 2)); }, {x, x}, 1, Sizes(9)},
      {fb::CreatePlainMatMul,
       {Strided(kDouble, {2, 5, 8}), Strided(kDouble, {2, 8, 20}), {kDouble, rows.dims}}},
      {[](Builder& b) { return fb::CreatePlainConv(b, Window(b, 2)); },
       {{kInt32, x.dims}, {kInt32, {2, 16, 10}}, {kInt32, y.dims}},
       1,
       pads},
      {[](Builder& b) { return fb::CreateQuantizedMatMul(b, fb::CreateRequantization(b)); },
       QuantizedOperands({kUint8, {5, 16}}, Int8Panels({16, 20}), Floats({5, 20}))},
      {quantized_conv(false), QuantizedOperands({kUint8, x.dims}, Int8Panels({2, 16, 10}), bytes),
       1, pads},
      {quantized_conv(true), QuantizedOperands(bytes, {kInt8, {4, 20}}, bytes), 1, pads},
  };
}

std::vector<Step> ValidSteps() {
  std::vector<Step> steps;
  for (const auto family : {GeneralSteps, RowSteps, ByteSteps, ProductSteps}) {
    for (const Step& step : family()) steps.push_back(step);
  }
  return steps;
}

template <class... Steps>
size_t CountOf(contract::List<Steps...> /*steps*/) {
  return sizeof...(Steps);
}

TEST(Contracts, HoldForAnExampleOfEveryStep) {
  std::set<std::string_view> names;
  for (const Step& step : ValidSteps()) {
    EXPECT_EQ(step.Refusal(), "");
    names.insert(step.contract().name());
  }
  EXPECT_EQ(names.size(), CountOf(contract::AllSteps()));
}

TEST(Contracts, RefuseAnOperandOfAnotherTypeSizeOrLayout) {
  for (const Step& valid : ValidSteps()) {
    for (size_t index = 0; index < valid.operands.size(); ++index) {
      const Shape& original = valid.operands[index];
      const auto expect_refused = [&](Freedom unless, const std::function<void(Shape&)>& damage) {
        if ((original.freedom & unless) != 0) return;
        Step step = valid;
        damage(step.operands[index]);
        EXPECT_THAT(step.Refusal(), HasSubstr(std::string(step.contract().name())))
            << "operand " << index << ", freedom " << int{unless};
      };
      expect_refused(kAnyType, [](Shape& shape) { shape.dtype = kInt16; });
      if (original.dtype == kUndefined) continue;
      expect_refused(kAnyRank, [](Shape& shape) { shape.dims.insert(shape.dims.begin(), 7); });
      if (original.dims.empty()) continue;
      expect_refused(kAnyLastSize, [](Shape& shape) { shape.dims.back() += 2; });
      expect_refused(kAnyLeadingSize, [](Shape& shape) { shape.dims.front() += 3; });
      expect_refused(kAnyStrides, [](Shape& shape) { shape.last_stride = 2; });
      expect_refused(kNone, [](Shape& shape) {
        shape.encoding = shape.encoding == Encoding::kPlain ? Encoding::kPanels : Encoding::kPlain;
      });
    }
  }
}

TEST(Contracts, RefuseAnotherNumberOfOperands) {
  for (const Step& valid : ValidSteps()) {
    const std::string name(valid.contract().name());
    Step step = valid;
    step.operands.pop_back();
    --step.outputs;
    EXPECT_THAT(step.Refusal(), HasSubstr(name));
    step = valid;
    step.operands.front() = {};
    EXPECT_THAT(step.Refusal(), HasSubstr(name));
    if (valid.arguments.empty()) continue;
    step = valid;
    step.arguments.pop_back();
    EXPECT_THAT(step.Refusal(), HasSubstr(name));
    step = valid;
    step.arguments.back() = -1;
    EXPECT_THAT(step.Refusal(), HasSubstr("pads' of " + name));
  }
}

TEST(Contracts, RefuseBadParameters) {
  const Shape x = Floats({4, 6});
  const Shape image = Floats({2, 1, 3, 3, 8});
  const auto reduce = [&](fb::ReduceOp op, uint32_t axes) {
    return Step([&](Builder& b) { return fb::CreateReduce(b, op, axes); }, {x, x}).Refusal();
  };
  EXPECT_THAT(reduce(fb::ReduceOp::Sum, 4), HasSubstr("axes within the rank"));
  EXPECT_THAT(reduce(fb::ReduceOp::ArgMax, 3), HasSubstr("one axis"));
  EXPECT_THAT(reduce(static_cast<fb::ReduceOp>(99), 0), HasSubstr("a known reduction"));
  const auto pool = [](Builder& b) { return fb::CreatePool(b, Window(b, 2, 0)); };
  EXPECT_THAT(Step(pool, {image, image}, 1, Sizes(9)).Refusal(), HasSubstr("positive sizes"));
  const auto matmul = [](Builder& b) {
    const fb::Activation unknown(99, 0, 0);
    return fb::CreateMatMul(b, fb::CreateEpilogue(b, &unknown));
  };
  EXPECT_THAT(Step(matmul, {x, Panels({6, 6}), {}, {}, {}, x}).Refusal(),
              HasSubstr("a known activation"));
}

TEST(Contracts, NameTheStepAndTheOperand) {
  const Shape rows = Floats({4, 6});
  const Step step([](Builder& b) { return fb::CreateNormalize(b); }, {rows, {}, Floats({5}), rows});
  EXPECT_EQ(
      step.Refusal(),
      "input 2 'shift' of Normalize to have the dims [6], but it is float32[5] with strides [1]");
}

}  // namespace
}  // namespace rt2
