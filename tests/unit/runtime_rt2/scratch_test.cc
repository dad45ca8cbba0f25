// Scratch memory, on a simulated machine of 64 cores.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "runtime_rt2/base/host.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

std::unique_ptr<Kernel> MakeAttention() {
  flatbuffers::FlatBufferBuilder tables;
  const auto op = fb::CreateAttention(tables, /*scale=*/0.01F);
  return MakeKernel(*GetTemporaryPointer(tables, op));
}

// Four heads of 200 queries, which share their keys and values.
class AttentionStep {
 public:
  AttentionStep(int64_t keys, int threads)
      : key_dims_{1, 1, keys, kSize},
        inputs_{{DataType::kFloat, query_dims_, strides_},
                {DataType::kFloat, key_dims_, strides_},
                {DataType::kFloat, key_dims_, strides_},
                {},
                {}},
        pool_(threads),
        scratch_bytes_(kernel_->Prepare(
            {.inputs = inputs_, .outputs = std::span(inputs_).first(1), .threads = threads})) {}

  size_t scratch_bytes() const { return scratch_bytes_; }

  std::vector<float> Run() {
    std::vector<float> y(4 * kQueries * kSize), x(std::max<size_t>(y.size(), key_dims_[2] * kSize));
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
    std::ranges::generate(x, [&] { return std::normal_distribution<float>()(random); });
    const auto* source = reinterpret_cast<const std::byte*>(x.data());
    const std::byte* inputs[] = {source, source, source, nullptr, nullptr};
    auto* output = reinterpret_cast<std::byte*>(y.data());
    const std::shared_ptr<std::byte> scratch = SharedHostMemory(scratch_bytes_);
    kernel_->Run({inputs, &output, scratch.get(), pool_, scratch_bytes_});
    return y;
  }

 private:
  static constexpr int64_t kQueries = 200, kSize = 32;

  const std::vector<int64_t> query_dims_ = {1, 4, kQueries, kSize};
  const std::vector<int64_t> strides_ = {0, kQueries* kSize, kSize, 1};
  const std::vector<int64_t> key_dims_;
  const std::vector<Operand> inputs_;
  const std::unique_ptr<Kernel> kernel_ = MakeAttention();
  ThreadPool pool_;
  size_t scratch_bytes_;
};

TEST(Scratch, OfAttentionGrowsWithNeitherKeysNorThreads) {
  EXPECT_EQ(AttentionStep(1 << 20, 64).scratch_bytes(), AttentionStep(1024, 1).scratch_bytes());
}

TEST(Scratch, OfEachWorkerIsItsOwn) {
  EXPECT_EQ(AttentionStep(1500, 64).Run(), AttentionStep(1500, 1).Run());
}

}  // namespace
}  // namespace rt2
