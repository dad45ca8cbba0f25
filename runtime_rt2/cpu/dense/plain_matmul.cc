// Matrix products of float64 and of integers, which no micro-kernel has words for.
#include "runtime_rt2/cpu/dense/plain_matmul.h"

#include <algorithm>
#include <memory>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

constexpr int64_t kStripBytes = PlainBlock::kStripBytes;
// A packed strip of this depth stays in the L1 cache while so many rows pass by.
constexpr int64_t kStripDepth = 96;
constexpr int64_t kBlockRows = 192;

class PlainMatMul final : public Kernel {
  using Step = contract::PlainMatMul;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    a_ = shapes[Step::kX];
    b_ = shapes[Step::kW];
    y_ = RowLayoutOf(shapes[Step::kY]);
    element_size_ = static_cast<int64_t>(SizeOf(a_.dtype));
    return std::min(depth(), kStripDepth) * kStripBytes;
  }

  void Run(const StepData& data) override {
    if (y_.rows == 0 || y_.columns == 0) return;
    const int64_t strips = DivideUp(y_.columns * element_size_, kStripBytes);
    const int64_t blocks = DivideUp(rows(), kBlockRows), tasks = y_.rows / rows() * blocks * strips;
    const auto grain = static_cast<int64_t>(kTaskWork * tasks / (flops() + 1)) + 1;
    data.pool.ParallelRanges(tasks, grain, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        MultiplyStrip(data, task / strips / blocks, PartOf(rows(), blocks, task / strips % blocks),
                      task % strips * kStripBytes, data.ScratchOf(worker));
      }
    });
  }

  std::string_view name() const override { return "PlainMatMul"; }
  double flops() const override { return 2.0 * y_.rows * y_.columns * depth(); }

 private:
  int64_t rows() const { return a_.dims[a_.rank() - 2]; }  // Of one matrix.
  int64_t depth() const { return a_.dims.back(); }

  StridedMatrix MatrixOf(const Operand& operand, const std::byte* data, int64_t batch) const {
    return {data + BatchOffset(operand, batch) * element_size_, element_size_,
            StepInBytes(operand, operand.rank() - 2), StepInBytes(operand, operand.rank() - 1)};
  }

  void MultiplyStrip(const StepData& data, int64_t batch, Range block, int64_t byte,
                     std::byte* strip) const {
    const int64_t bytes = std::min(kStripBytes, y_.columns * element_size_ - byte);
    const AnyRows c = AnyRows(data.outputs[Step::kY], y_.stride * element_size_)
                          .At(batch * rows() + block.begin, byte);
    if (depth() == 0) {
      for (int64_t row = 0; row < block.size(); ++row) std::fill_n(c.row(row), bytes, std::byte{0});
      return;
    }
    const PlainKernels& kernels = RT2_DISPATCH(kPlainKernels);
    const auto multiply = a_.dtype == DataType::kDouble ? kernels.float64
                          : element_size_ == 4          ? kernels.uint32
                                                        : kernels.uint64;
    const StridedMatrix a = MatrixOf(a_, data.inputs[Step::kX], batch);
    const StridedMatrix b = MatrixOf(b_, data.inputs[Step::kW], batch);
    // Leftovers could be subnormal, and so slow to compute with.
    if (bytes < kStripBytes) std::fill_n(strip, data.scratch_bytes, std::byte{0});
    for (int64_t done = 0; done < depth(); done += kStripDepth) {
      ThrowIfInterrupted();
      const int64_t count = std::min(kStripDepth, depth() - done);
      CopyMatrix(b.At(done, byte / element_size_), count, bytes / element_size_,
                 {strip, kStripBytes});
      multiply({a.At(block.begin, done), strip, c, block.size(), count, bytes, done > 0});
    }
  }

  Operand a_;
  Operand b_;
  RowLayout y_;
  int64_t element_size_ = 0;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::PlainMatMul& /*op*/) {
  return std::make_unique<PlainMatMul>();
}

}  // namespace rt2
