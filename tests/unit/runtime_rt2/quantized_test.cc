// The quantised steps against operands that a damaged file could describe.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "runtime_rt2/cpu/dense/quantized/quantized_kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using enum DataType;

struct Shape {
  DataType dtype = kUndefined;
  std::vector<int64_t> dims;
  Encoding encoding = Encoding::kPlain;
};

struct Step {
  std::function<std::unique_ptr<Kernel>()> make;
  std::vector<Shape> operands;  // The inputs, and then the outputs.
  size_t outputs = 1;

  std::unique_ptr<Kernel> Prepare() const {
    std::vector<std::vector<int64_t>> strides(operands.size());
    std::vector<Operand> views;
    for (const Shape& shape : operands) {
      std::vector<int64_t>& own = strides[views.size()];
      own.assign(shape.dims.size(), 1);
      for (size_t axis = own.size(); axis-- > 1;) own[axis - 1] = own[axis] * shape.dims[axis];
      views.push_back({shape.dtype, shape.dims, own, shape.encoding});
    }
    const std::vector<int64_t> pads(3);
    const std::span all(views);
    std::unique_ptr<Kernel> kernel = make();
    kernel->Prepare({all.first(all.size() - outputs), all.last(outputs), pads});
    return kernel;
  }
};

// The weights are 0, and the hints and the memory after them are not.
TEST(Quantized, DamagedHintsReadNothingPastThePanel) {
  constexpr int64_t kLines = kHintWindow + kInt8LineMultiple;
  std::vector<Shape> operands(quantized_input::kCount + 1);
  operands[quantized_input::kX] = {kUint8, {8, kLines * kInt8LineDepth}};
  operands[quantized_input::kW] = {kInt8, {kLines * kInt8LineDepth, 16}, Encoding::kInt8Panels};
  operands[quantized_input::kXZero] = {kUint8, {}};
  operands[quantized_input::kColumnSums] = {kInt32, {3, 16}};
  operands.back() = {kInt32, {8, 16}};
  const auto kernel = Step{[] { return MakeQuantizedMatMul({}); }, operands}.Prepare();

  std::vector<std::byte> zeros(kLines * kInt8LineBytes);
  zeros.resize(2 * zeros.size(), std::byte{1});
  const std::span hints = std::span(zeros).subspan(kLines * kInt8LineBytes, kLines);
  std::vector<std::byte> scratch(1 << 16, std::byte{1});
  std::vector<const std::byte*> inputs;
  for (const Shape& shape : operands)
    inputs.push_back(shape.dtype != kUndefined ? zeros.data() : nullptr);
  ThreadPool pool(1);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int trial = 0; trial < 200; ++trial) {
    for (std::byte& hint : hints) hint = static_cast<std::byte>(random());
    std::vector<int32_t> sums(8 * 16, -1);
    auto* output = reinterpret_cast<std::byte*>(sums.data());
    kernel->Run({inputs.data(), &output, scratch.data(), pool, scratch.size()});
    ASSERT_EQ(sums, std::vector<int32_t>(sums.size()));
  }
}

}  // namespace
}  // namespace rt2
