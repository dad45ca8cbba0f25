#include "runtime_rt2/cpu/dense/quantized/integer_winograd.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

constexpr int64_t kChunk = kIntegerWinogradChannels;
constexpr int64_t kChunkPairs = kChunk / 2;
constexpr int64_t kFilterTaps = 9;
constexpr int64_t kGreatestSum = (int64_t{1} << 25) - 1;
// Enough to make the filter's transform a small share, and few enough to stay in the L2 cache.
constexpr int64_t kBlockTiles = 30;

int64_t TilesAlong(const WindowAxis& axis) { return DivideUp(axis.outputs, kWinogradTile); }

}  // namespace

bool IntegerWinograd::Pays(const Window& window, int64_t outputs) {
  const auto plain_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.inputs > 0;
  };
  if (!window.flat() || !plain_three(window.height()) || !plain_three(window.width()) ||
      window.channels % kChunk != 0) {
    return false;
  }
  // In multiply-adds of bytes, as measured on Zen 3.
  constexpr double kPairCost = 2;
  constexpr double kFilterCost = 190;
  constexpr double kTileCost = 400;
  const int64_t tiles = window.images * TilesAlong(window.height()) * TilesAlong(window.width());
  const double pairs = 1.0 * window.channels * outputs;
  const double cost = pairs * kWinogradPoints * tiles * kPairCost +
                      pairs * kFilterCost * DivideUp(tiles, kBlockTiles) +
                      kTileCost * tiles * (window.channels + outputs);
  return cost < pairs * kFilterTaps * window.output_pixels();
}

// Strides are odd numbers of cache lines, so that the points of a tile fall into different sets.
IntegerWinograd::IntegerWinograd(const Window& window, int64_t outputs, int threads,
                                 ScratchPlan& scratch)
    : window_(window),
      outputs_(outputs),
      across_(TilesAlong(window.width())),
      down_(TilesAlong(window.height())),
      product_columns_(RT2_DISPATCH(kProductKernels).tile_columns),
      held_blocks_(threads) {
  const int64_t tiles = window.images * down_ * across_;
  blocks_ = DivideUp(tiles, kBlockTiles);
  if (blocks_ * DivideUp(outputs, kStripWidth) % threads != 0)
    blocks_ = std::min(tiles, RoundUp(blocks_, threads));
  block_tiles_ = DivideUp(tiles, blocks_);
  input_stride_ = (block_tiles_ * kChunkPairs) | kPanelWidth;
  filter_stride_ = (kChunkPairs * product_columns_) | kPanelWidth;
  product_stride_ = (block_tiles_ * product_columns_) | kPanelWidth;
  sums_stride_ = (block_tiles_ * kWinogradTile * kWinogradTile + 1) * kPanelWidth;
  input_points_ =
      scratch.Add(ScratchSize({window.channels / kChunk, kWinogradPoints, input_stride_}));
  filter_points_ = scratch.Add(kWinogradPoints * filter_stride_);
  products_ = scratch.Add(kWinogradPoints * product_stride_);
  sums_ = scratch.Add(kStripPanels * sums_stride_);
}

// A sum is largest where the weights of one sign meet 255, and the others 0.
bool IntegerWinograd::SumsFit(const Requantization& output) const {
  const int32_t* sums = output.Facts(kCentredSum);
  const int32_t* magnitudes = output.Facts(kMagnitudeSum);
  for (int64_t column = 0; column < outputs_; ++column) {
    const int64_t of_one_sign = (magnitudes[column] + std::abs(int64_t{sums[column]})) / 2;
    if (of_one_sign * UINT8_MAX > kGreatestSum) return false;
  }
  return true;
}

void IntegerWinograd::TransformInput(const uint8_t* x, uint8_t zero, Range tiles,
                                     float* points) const {
  std::array<uint8_t, kChunk> padding;
  padding.fill(zero);
  const WindowAxis& height = window_.height();
  const WindowAxis& width = window_.width();
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, points += kChunkPairs) {
    const uint8_t* image = x + tile / across_ / down_ * window_.image_stride;
    const uint8_t* patch[kWinogradPoints];
    int64_t steps[kWinogradPoints];
    for (int i = 0; i < kWinogradPatch; ++i) {
      const int64_t row = height.InputAt(tile / across_ % down_ * kWinogradTile, i);
      for (int j = 0, point = i * kWinogradPatch; j < kWinogradPatch; ++j, ++point) {
        const int64_t column = width.InputAt(tile % across_ * kWinogradTile, j);
        const bool inside = height.Holds(row) && width.Holds(column);
        patch[point] = inside ? image + row * height.input_stride + column * width.input_stride
                              : padding.data();
        steps[point] = inside ? kChunk : 0;
      }
    }
    for (int64_t chunk = 0; chunk < window_.channels / kChunk; ++chunk) {
      RT2_DISPATCH(kIntegerWinogradKernels)
          .transform_input(patch,
                           {points + chunk * kWinogradPoints * input_stride_, input_stride_});
      for (int point = 0; point < kWinogradPoints; ++point) patch[point] += steps[point];
    }
  }
}

// The 36 products for as many columns as a tile of the product takes.
void IntegerWinograd::Multiply(const StepData& data, int worker, int64_t tiles,
                               Range columns) const {
  constexpr int64_t kPanelWords = kChunkPairs * kPanelWidth;
  const int64_t tap_bytes = window_.channels * kPanelWidth;
  const int64_t panel_bytes = kFilterTaps * tap_bytes;
  const int8_t* quads =
      data.input<int8_t>(quantized_input::kW) + columns.begin / kPanelWidth * panel_bytes;
  const Rows filter = {filter_points_.For(data, worker), filter_stride_};
  const Rows products = {products_.For(data, worker), product_stride_};
  ConstRows inputs = {input_points_.For(data, worker), input_stride_};
  const int64_t panels = PanelCount(columns.size());
  for (int64_t channel = 0; channel < window_.channels; channel += kChunk) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      RT2_DISPATCH(kIntegerWinogradKernels)
          .transform_filter(quads + panel * panel_bytes + channel * kPanelWidth, tap_bytes,
                            filter.At(0, panel * kPanelWords));
    }
    const int8_t* upcoming = channel + kChunk < window_.channels
                                 ? quads + (channel + kChunk) * kPanelWidth
                                 : quads + panels * panel_bytes;
    for (int point = 0; point < kWinogradPoints; ++point) {
      // Four products fetch one tap of the next chunk.
      for (int64_t line = 0; line < 4 * panels; ++line) {
        __builtin_prefetch(upcoming + line / 4 * panel_bytes + point / 4 * tap_bytes +
                               (point % 4 * 4 + line % 4) * kInt8LineBytes,
                           0, 2);
      }
      const Rows y = {products.row(point), product_columns_};
      RT2_DISPATCH(kProductKernels)
          .multiply({.a = {inputs.row(point), kChunkPairs},
                     .b = {filter.row(point), kPanelWords},
                     .y = y,
                     .rows = tiles,
                     .depth = kChunkPairs,
                     .columns = panels * kPanelWidth,
                     .finish = {.addend = channel > 0 ? y : Rows()},
                     .upcoming = {filter.row(point + 1), kPanelWords},
                     .numbers = Numbers::kInt16Pairs});
    }
    inputs = inputs.At(kWinogradPoints, 0);
  }
}

// Each line of neighbouring tiles is a run of pixels in the output.
void IntegerWinograd::Complete(const Requantization& output, const StripTerms& terms, Range tiles,
                               int32_t* sums) const {
  const int64_t height = window_.height().outputs;
  const int64_t width = window_.width().outputs;
  for (int64_t tile = tiles.begin; tile < tiles.end;) {
    const int64_t count = std::min(tiles.end - tile, across_ - tile % across_);
    const int64_t top = tile / across_ % down_ * kWinogradTile;
    const int64_t left = tile % across_ * kWinogradTile;
    const int64_t corner = (tile / across_ / down_ * height + top) * width + left;
    for (int64_t line = 0; line < kWinogradTile && top + line < height; ++line) {
      const int64_t pixel = (line * tiles.size() + tile - tiles.begin) * kWinogradTile;
      output.Complete({sums + pixel * kPanelWidth, sums_stride_,
                       std::min(count * kWinogradTile, width - left), terms.columns.size()},
                      terms, corner + line * width);
    }
    tile += count;
  }
}

void IntegerWinograd::RunStrip(const Requantization& output, const StepData& data, int worker,
                               Range tiles, Range columns) const {
  constexpr int64_t kTileLine = kWinogradTile * kPanelWidth;
  const StripTerms terms = output.TermsOf(columns, 0);
  auto* sums = reinterpret_cast<int32_t*>(sums_.For(data, worker));
  const RowsOf<const int32_t> products = {
      reinterpret_cast<const int32_t*>(products_.For(data, worker)), product_stride_};
  for (int64_t column = 0; column < columns.size(); column += kPanelWidth) {
    const int64_t within = column % product_columns_;
    const int64_t first = columns.begin + column;
    if (within == 0)
      Multiply(data, worker, tiles.size(),
               {first, std::min(first + product_columns_, columns.end)});
    for (int64_t tile = 0; tile < tiles.size(); ++tile) {
      RT2_DISPATCH(kIntegerWinogradKernels)
          .transform_output(products.At(0, tile * product_columns_ + within), &terms.start[column],
                            {sums + column / kPanelWidth * sums_stride_ + tile * kTileLine,
                             tiles.size() * kTileLine});
    }
  }
  Complete(output, terms, tiles, sums);
}

bool IntegerWinograd::Run(const Requantization& output, const StepData& data) {
  if (!SumsFit(output)) return false;
  std::ranges::fill(held_blocks_, -1);
  const int64_t strips = DivideUp(outputs_, kStripWidth);
  data.pool.ParallelFor(blocks_ * strips, [&](int64_t task, int worker) {
    ThrowIfInterrupted();
    const int64_t block = task / strips;
    const Range tiles = PartOf(window_.images * down_ * across_, blocks_, block);
    if (held_blocks_[worker] != block) {
      held_blocks_[worker] = block;
      TransformInput(data.input<uint8_t>(quantized_input::kX), output.x_zero(), tiles,
                     input_points_.For(data, worker));
    }
    const int64_t column = task % strips * kStripWidth;
    RunStrip(output, data, worker, tiles, {column, std::min(column + kStripWidth, outputs_)});
  });
  return true;
}

}  // namespace rt2
