// The WeightedGather step.
#include <algorithm>
#include <array>
#include <memory>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/indices.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"
#include "runtime_rt2/cpu/general/taps.h"

namespace rt2 {
namespace {

class WeightedGatherKernel final : public Kernel {
  using Step = contract::WeightedGather;

 public:
  explicit WeightedGatherKernel(const fb::WeightedGather& op) : maximum_(op.maximum()) {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& y = shapes[Step::kY];
    const Operand& indices = shapes[Step::kIndices];
    const size_t rank = y.rank();
    axis_ = IndexedAxis(shapes[Step::kData], rank, indices.dtype);
    taps_ = indices.dims[rank];
    index_step_ = StepInBytes(indices, rank);
    weight_step_ = StepInBytes(shapes[Step::kWeights], rank);
    const std::array operands{y, shapes[Step::kData], indices, shapes[Step::kWeights]};
    nest_.Reset(operands, LoopNest::Order::kFastest, taps_);
    along_rows_ = nest_.column_step(kIndices) == 0 && nest_.column_step(kWeights) == 0;
    across_rows_ = nest_.row_step(kIndices) == 0 && nest_.row_step(kWeights) == 0;
    // Whole vectors take a few taps in the time of a copy.
    constexpr int64_t kTapsPerCopy = 4;
    if (along_rows_ && nest_.column_step(kData) == sizeof(float))
      nest_.Reset(operands, LoopNest::Order::kFastest, CeilDiv(taps_, kTapsPerCopy));
    if (across_rows_ && !along_rows_) nest_.MakePatchesTall(taps_);
    return 0;
  }

  void Run(const StepData& data) override {
    nest_.ForEachPatch(data.pool, [&](const LoopNest::Patch& patch, int /*worker*/) {
      Tiles tiles = {nest_.At(kY, data.outputs[Step::kY], patch),
                     nest_.At(kData, data.inputs[Step::kData], patch),
                     nest_.At(kIndices, data.inputs[Step::kIndices], patch),
                     nest_.At(kWeights, data.inputs[Step::kWeights], patch)};
      if (along_rows_) return Mix(tiles, patch.rows, patch.columns);
      for (Tile& tile : tiles) tile = tile.Transposed();
      if (across_rows_) return Mix(tiles, patch.columns, patch.rows);
      for (int64_t row = 0; row < patch.rows; ++row) {
        Tiles one = tiles;
        for (Tile& tile : one) tile = tile.From(0, row);
        Mix(one, patch.columns, 1);
      }
    });
  }

  std::string_view name() const override { return "WeightedGather"; }

 private:
  static constexpr size_t kY = 0, kData = 1, kIndices = 2, kWeights = 3;
  using Tiles = std::array<Tile, 4>;

  // The tiles are as TapKernels takes them.
  void Mix(const Tiles& tiles, int64_t points, int64_t channels) const {
    const TapKernels& kernels = RT2_DISPATCH(kTapKernels);
    TapBatch batch;
    for (int64_t point = 0; point < points; point += TapBatch::kMostPoints) {
      batch.points = std::min(TapBatch::kMostPoints, points - point);
      const Tile indices = tiles[kIndices].From(point, 0), weights = tiles[kWeights].From(point, 0);
      for (int64_t tap = 0; tap < taps_; tap += TapBatch::kMostTaps) {
        batch.taps = std::min(TapBatch::kMostTaps, taps_ - tap);
        batch.continues = tap > 0;
        if (batch.continues) ThrowIfInterrupted();
        for (int64_t t = 0; t < batch.taps; ++t) {
          axis_.FindOffsets(indices.data + (tap + t) * index_step_, indices.row_step, batch.points,
                            false, batch.offsets[t]);
          CopyTile({weights.data + (tap + t) * weight_step_, 0, weights.row_step},
                   Tile::Reading(batch.weights[t], 0, sizeof(float)), 1, batch.points,
                   sizeof(float));
        }
        (maximum_ ? kernels.maximum : kernels.sum)(batch, tiles[kData].From(point, 0),
                                                   tiles[kY].From(point, 0), channels);
      }
    }
  }

  bool maximum_;
  IndexedAxis axis_;
  int64_t taps_ = 0;
  int64_t index_step_ = 0;  // From one tap to the next.
  int64_t weight_step_ = 0;
  // Which neighbours have the same taps.
  bool along_rows_ = false;
  bool across_rows_ = false;
  LoopNest nest_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::WeightedGather& op) {
  return std::make_unique<WeightedGatherKernel>(op);
}

}  // namespace rt2
