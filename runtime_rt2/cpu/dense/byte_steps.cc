// The steps that make or read bytes one by one: Quantize, MapBytes, CombineBytes and QuantizedMean.
#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/bytes.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"

namespace rt2 {
namespace {

// Walks operands of any strides in blocks of contiguous rows. Those that do not lie so pass through
// scratch memory. Operand 0 is y, and the inputs follow.
template <size_t kInputs>
class BlockKernel : public Kernel {
 public:
  size_t Prepare(const StepShapes& shapes) final {
    std::array<Operand, kOperands> operands = {shapes.outputs[0]};
    // x stands in for an input that is absent.
    for (size_t i = 0; i < kInputs; ++i)
      operands[i + 1] = shapes.inputs[shapes.inputs[i].present() ? i : 0];
    nest_.Reset(operands, LoopNest::Order::kFastest);
    ScratchPlan scratch;
    for (size_t i = 0; i < kOperands; ++i) {
      sizes_[i] = static_cast<int64_t>(SizeOf(operands[i].dtype));
      staged_[i] = scratch.Add<std::byte>(kStagedElements * sizes_[i]);
    }
    return scratch.bytes();
  }

  void Run(const StepData& data) final {
    nest_.ForEachPatch(data.pool, [&](const LoopNest::Patch& patch, int worker) {
      Tiles tiles = {nest_.At(0, data.outputs[0], patch)};
      for (size_t i = 1; i < kOperands; ++i) {
        if (data.inputs[i - 1] != nullptr) tiles[i] = nest_.At(i, data.inputs[i - 1], patch);
      }
      // It is cheaper to transpose y, which is never wider than x.
      const Tile& x = tiles[1];
      if (x.column_step <= sizes_[1] || x.row_step != sizes_[1])
        return RunTiles(tiles, patch.rows, patch.columns, data.ScratchOf(worker));
      for (Tile& tile : tiles) tile = tile.Transposed();
      RunTiles(tiles, patch.columns, patch.rows, data.ScratchOf(worker));
    });
  }

 protected:
  static constexpr size_t kOperands = kInputs + 1;
  using Block = std::array<AnyRows, kOperands>;

  virtual void Compute(const Block& block, int64_t rows, int64_t columns) const = 0;

 private:
  using Tiles = std::array<Tile, kOperands>;
  static constexpr int64_t kStagedElements = 4096;

  void RunTiles(const Tiles& tiles, int64_t rows, int64_t columns, std::byte* scratch) const {
    std::array<bool, kOperands> staged = {};
    for (size_t i = 0; i < kOperands; ++i)
      staged[i] = tiles[i].data != nullptr && tiles[i].column_step != sizes_[i] && columns > 1;
    int64_t height = rows;
    int64_t width = columns;
    if (std::ranges::count(staged, true) > 0) {
      // A few whole columns, such as the channels of an image, are transposed together.
      width = std::min(columns, kStagedElements / std::min(rows, kPanelWidth));
      height = kStagedElements / width;
    }
    for (int64_t row = 0; row < rows; row += height) {
      for (int64_t column = 0; column < columns; column += width) {
        const int64_t down = std::min(height, rows - row);
        const int64_t across = std::min(width, columns - column);
        Tiles used = {};
        Block block;
        for (size_t i = 0; i < kOperands; ++i) {
          const Tile own = tiles[i].From(row, column);
          used[i] = staged[i] ? Tile{staged_[i].In(scratch), across * sizes_[i], sizes_[i]} : own;
          if (staged[i] && i > 0) CopyTile(own, used[i], down, across, sizes_[i]);
          block[i] = {used[i].data, used[i].row_step};
        }
        Compute(block, down, across);
        if (staged[0]) CopyTile(used[0], tiles[0].From(row, column), down, across, 1);
      }
    }
  }

  LoopNest nest_;
  std::array<int64_t, kOperands> sizes_ = {};
  std::array<ScratchPart<std::byte>, kOperands> staged_;
};

class Quantize final : public BlockKernel<3> {
 public:
  explicit Quantize(const fb::Quantize& op)
      : divisor_(op.divisor()), rounding_(ReadRounding(op.rounding())) {}

  std::string_view name() const override { return "Quantize"; }

 private:
  void Compute(const Block& block, int64_t rows, int64_t columns) const override {
    RT2_DISPATCH(kEpilogueKernels)
        .quantize({block[1].As<float>(), rows, columns, block[2].As<float>(), block[3].As<float>()},
                  divisor_, rounding_, block[0]);
  }

  float divisor_;
  Rounding rounding_;
};

class MapBytes final : public BlockKernel<1> {
 public:
  explicit MapBytes(const fb::MapBytes& op) : table_(ByteTable::Of(op.table()->data())) {}

  std::string_view name() const override { return "MapBytes"; }

 private:
  void Compute(const Block& block, int64_t rows, int64_t columns) const override {
    RT2_DISPATCH(kByteKernels).map(table_, block[1], rows, columns, block[0]);
  }

  ByteTable table_;
};

class CombineBytes final : public BlockKernel<2> {
 public:
  explicit CombineBytes(const fb::CombineBytes& op)
      : terms_(ReadResidual(*op.terms(), op.x_zero())), multiply_(op.multiply()) {}

  std::string_view name() const override { return multiply_ ? "QuantizedMul" : "QuantizedAdd"; }

 private:
  void Compute(const Block& block, int64_t rows, int64_t columns) const override {
    const ByteKernels& kernels = RT2_DISPATCH(kByteKernels);
    (multiply_ ? kernels.multiply : kernels.add)(terms_,
                                                 {block[1], block[2], block[0], rows, columns});
  }

  Residual terms_;
  bool multiply_;
};

class QuantizedMean final : public Kernel {
  using Step = contract::QuantizedMean;

 public:
  explicit QuantizedMean(const fb::QuantizedMean& op) : zero_(op.zero()), scale_(op.scale()) {}

  size_t Prepare(const StepShapes& shapes) override {
    x_ = shapes[Step::kX];
    const int64_t shares = x_.ElementCount() < 2 * kGrain ? 1 : shapes.threads;
    const int64_t wanted = DivideUp(shares, std::max<int64_t>(images(), 1));
    // The step before shares out the rows of a large image, and the channels of a small one.
    bands_ = std::max(DivideUp(count(), kMostRows), count() >= kManyRows ? wanted : 1);
    strips_ = bands_ > 1 ? 1 : std::clamp<int64_t>(channels() / kCacheLine, 1, wanted);
    grain_ = shares > 1 ? 1 : images() * bands_ * strips_;
    sum_stride_ = RoundUp(channels(), kCacheLine);
    sums_.resize(ScratchSize({images(), bands_, sum_stride_}));
    return 0;
  }

  void Run(const StepData& data) override {
    data.pool.ParallelRanges(images() * bands_ * strips_, grain_,
                             [&](int64_t begin, int64_t end, int /*worker*/) {
                               for (int64_t task = begin; task < end; ++task) Sum(data, task);
                             });
    for (int64_t image = 0; image < images() && bands_ > 1; ++image)
      Divide(data, image, {0, channels()});
  }

  std::string_view name() const override { return "QuantizedMean"; }

 private:
  static constexpr int64_t kGrain = 1 << 14;
  static constexpr int64_t kManyRows = 512;
  static constexpr int64_t kMostRows = INT32_MAX / UINT8_MAX;

  int64_t images() const { return x_.dims[0]; }
  int64_t count() const { return x_.dims[1]; }
  int64_t channels() const { return x_.dims[2]; }

  void Sum(const StepData& data, int64_t task) {
    ThrowIfInterrupted();
    const int64_t band = task / strips_;
    const int64_t image = band / bands_;
    const Range rows = PartOf(count(), bands_, band % bands_);
    const Range strip = PartOf(channels(), strips_, task % strips_, kCacheLine);
    const ConstAnyRows x = {data.input<std::byte>(Step::kX), x_.strides[1]};
    RT2_DISPATCH(kByteKernels)
        .sum_columns(x.At(rows.begin, image * x_.strides[0] + strip.begin), rows.size(),
                     strip.size(), sums_.data() + band * sum_stride_ + strip.begin);
    if (bands_ == 1) Divide(data, image, strip);
  }

  void Divide(const StepData& data, int64_t image, Range strip) const {
    const int32_t* sums = sums_.data() + image * bands_ * sum_stride_;
    const int64_t zeros = count() * zero_;
    const double factor = scale_ / static_cast<double>(count());
    float* y = data.output<float>(Step::kY) + image * channels();
    for (int64_t channel = strip.begin; channel < strip.end; ++channel) {
      int64_t sum = sums[channel] - zeros;
      for (int64_t band = 1; band < bands_; ++band) sum += sums[band * sum_stride_ + channel];
      y[channel] = static_cast<float>(static_cast<double>(sum) * factor);
    }
  }

  int64_t zero_;
  double scale_;
  Operand x_;
  int64_t bands_ = 0;  // Of one image.
  int64_t strips_ = 0;
  int64_t grain_ = 0;
  int64_t sum_stride_ = 0;
  std::vector<int32_t> sums_;  // A row for each band.
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Quantize& op) {
  return std::make_unique<Quantize>(op);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::MapBytes& op) {
  return std::make_unique<MapBytes>(op);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::CombineBytes& op) {
  return std::make_unique<CombineBytes>(op);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::QuantizedMean& op) {
  return std::make_unique<QuantizedMean>(op);
}

}  // namespace rt2
