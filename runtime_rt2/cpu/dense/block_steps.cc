// The steps that read block-quantised weights.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/lookup_indices.h"
#include "runtime_rt2/cpu/dense/step_epilogue.h"
#include "runtime_rt2/cpu/gemm/block_scaling.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

BlockScaling ReadScaling(const fb::BlockCoding& coding) {
  return {.block_size = coding.block_size(),
          .levels = coding.levels() != nullptr ? coding.levels()->data() : nullptr};
}

// With no address.
BlockNumbers NumbersOf(const Operand& operand) {
  if (!operand.present()) return {};
  const int64_t block_bytes = kPanelWidth * static_cast<int64_t>(SizeOf(operand.dtype));
  return {operand.dtype, block_bytes, {nullptr, operand.dims[1] * block_bytes}};
}

template <class Step>
void PrepareScaling(const StepShapes& shapes, BlockScaling& scaling) {
  scaling.scales = NumbersOf(shapes[Step::kScales]);
  scaling.zeros = NumbersOf(shapes[Step::kZeros]);
}

template <class Step>
void BindScaling(const StepData& data, BlockScaling& scaling) {
  scaling.scales.panels.data = data.input<std::byte>(Step::kScales);
  scaling.zeros.panels.data = data.input<std::byte>(Step::kZeros);
}

class BlockMatMul final : public Kernel {
  using Step = contract::BlockMatMul;

 public:
  explicit BlockMatMul(const fb::BlockMatMul& op)
      : scaling_(ReadScaling(*op.coding())),
        byte_block_(op.byte_activations() ? ByteBlockFor(scaling_.block_size) : 0),
        data_{.b_scaling = &scaling_, .epilogue = ReadEpilogue(op.epilogue())} {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    const Operand& w = shapes[Step::kW];
    problem_ = {.kernel = &SelectMicroKernel(x.dtype, w.encoding, x.dims[0], byte_block_),
                .rows = x.dims[0],
                .depth = w.dims[0],
                .columns = w.dims[1],
                .a = GemmActivations::OfMatrices(x),
                .b = GemmWeights(w)};
    PrepareScaling<Step>(shapes, scaling_);
    PrepareEpilogue(shapes, data_.epilogue);
    return gemm_.Prepare(problem_, shapes.threads);
  }

  void Run(const StepData& step) override {
    data_.a = step.input<std::byte>(Step::kX);
    data_.b = step.input<std::byte>(Step::kW);
    BindScaling<Step>(step, scaling_);
    BindEpilogue(step, data_.epilogue);
    gemm_.Run(data_, step);
  }

  std::string_view name() const override { return problem_.kernel->format.matmul_name; }
  double flops() const override { return 2 * problem_.multiply_adds(); }

 private:
  BlockScaling scaling_;
  int64_t byte_block_;
  GemmData data_;
  GemmProblem problem_;
  Gemm gemm_;
};

class BlockLookup final : public Kernel {
  using Step = contract::BlockLookup;

 public:
  explicit BlockLookup(const fb::BlockLookup& op) : scaling_(ReadScaling(*op.coding())) {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& w = shapes[Step::kW];
    weights_ = GemmWeights(w);
    widen_ = SelectWidening(w.encoding);
    indices_ = {shapes[Step::kIndices], w.dims[1]};
    y_ = shapes[Step::kY];
    PrepareScaling<Step>(shapes, scaling_);
    return 0;
  }

  void Run(const StepData& data) override {
    if (y_.ElementCount() == 0) return;
    BindScaling<Step>(data, scaling_);
    indices_.Bind(data.input<std::byte>(Step::kIndices));
    constexpr int64_t kElementsPerTask = 1 << 12;
    data.pool.ParallelRanges(y_.dims[0], DivideUp(kElementsPerTask, y_.dims[1]),
                             [&](int64_t begin, int64_t end, int /*worker*/) {
                               while (begin < end) begin += CopyNeighbours(data, {begin, end});
                             });
  }

  std::string_view name() const override { return "BlockLookup"; }

 private:
  // Copies for the first positions, as long as they count up within one panel. Returns how many.
  int64_t CopyNeighbours(const StepData& data, Range positions) const {
    constexpr int64_t kDepthAtOnce = 256;
    constexpr int64_t kSize = sizeof(float);
    const int64_t lane = indices_[positions.begin] % kPanelWidth;
    positions.end = std::min(positions.end, positions.begin + kPanelWidth - lane);
    const Range chosen = indices_.FirstNeighbours(positions);
    const Tile y = {data.output<std::byte>(Step::kY), y_.strides[0] * kSize, y_.strides[1] * kSize};
    alignas(kCacheLine) float panel[kDepthAtOnce * kPanelWidth];
    for (int64_t row = 0; row < y_.dims[1]; row += kDepthAtOnce) {
      const GemmBlock block = {
          .b = weights_.PanelsAt(data.input<std::byte>(Step::kW), 0, row, chosen.begin),
          .depth = std::min(kDepthAtOnce, y_.dims[1] - row),
          .columns = kPanelWidth,
          .b_scaling = &scaling_,
          .b_row = row,
          .b_column = chosen.begin};
      widen_(block, {panel, 0});
      CopyTile(Tile::Reading(BytesOf(panel + lane), kSize, kPanelWidth * kSize),
               y.From(positions.begin, row), chosen.size(), block.depth, kSize);
    }
    return chosen.size();
  }

  BlockScaling scaling_;
  GemmWeights weights_;
  decltype(MicroKernel::widen_weights) widen_ = nullptr;
  LookupIndices indices_;
  Operand y_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::BlockMatMul& op) {
  return std::make_unique<BlockMatMul>(op);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::BlockLookup& op) {
  return std::make_unique<BlockLookup>(op);
}

}  // namespace rt2
