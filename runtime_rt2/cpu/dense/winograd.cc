#include "runtime_rt2/cpu/dense/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/cpu/dense/patches.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

constexpr int64_t kFilterTaps = 9;
// The buffers for a filter of this many channels fit the L1 cache.
constexpr int64_t kChunkChannels = 64;
// Threads that would get fewer share a block, and each transforms its input for itself. That is
// quicker than passing the points, which are larger than the input, from core to core.
constexpr int64_t kFewestBlockTiles = 24;

int64_t TilesAlong(const WindowAxis& axis) { return DivideUp(axis.outputs, kWinogradTile); }

int64_t TileCount(const Window& window) {
  return window.images * TilesAlong(window.height()) * TilesAlong(window.width());
}

constexpr int kFilterBuffers = 4;
// A load that follows a store 4 KB away waits for it, so the buffers start 1 KB apart in a page.
constexpr int64_t kBufferGap = 256;
constexpr int kInfinity = kWinogradPatch - 1;
// Points 1 to 4. At 0 a polynomial is its first tap, and at infinity its last.
constexpr float kPoints[] = {0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};

// The 36 products for one chunk of input channels and one strip of output channels.
struct ChunkProducts {
  Panels filter;
  Panels upcoming;
  int64_t tap_rows;  // From one tap of the filter to the next.
  ConstRows inputs;  // A row for each point, as `sums` has.
  Rows sums;
  bool accumulate;
  ProductBlock first;  // The sizes and strides of each product.
  Rows space;          // A row for each of kFilterBuffers.

  Panels Tap(int row, int column) const { return filter.At((3 * row + column) * tap_rows, 0); }
  Rows Buffer(int index) const { return {space.row(index), first.depth * kPanelWidth}; }
  Panels Held(int index) const { return {Buffer(index).data, Buffer(index).stride}; }

  ProductBlock ProductAt(int point, Panels weights) const {
    ProductBlock product = first;
    product.a.data = inputs.row(point);
    product.b = weights;
    product.y.data = sums.row(point);
    if (accumulate) product.finish.addend = product.y;
    // Four products fetch one tap of the next chunk.
    product.upcoming = upcoming.At(point / 4 * tap_rows + point % 4 * first.depth / 4, 0);
    return product;
  }

  void Multiply(int point, const FilterPolynomial& polynomial) const {
    ProductBlock product = ProductAt(point, {polynomial.result.data, polynomial.result.stride});
    RT2_DISPATCH(kWinogradKernels).transform_and_multiply(polynomial, product);
    if (product.rows == kWinogradRows) return;
    product.rows -= kWinogradRows;
    product.a = product.a.At(kWinogradRows, 0);
    product.y = product.y.At(kWinogradRows, 0);
    product.finish = product.finish.At(kWinogradRows, 0);
    RT2_DISPATCH(kProductKernels).multiply(product);
  }

  // The filter is first transformed down its three columns, and then across them.
  void MultiplyRow(int row) const {
    const int point = row * kWinogradPatch;
    std::array<Panels, 3> line = {Held(0), Held(1), Held(2)};
    if (row == 0 || row == kInfinity) {
      for (int column = 0; column < 3; ++column) line[column] = Tap(row == 0 ? 0 : 2, column);
      RT2_DISPATCH(kProductKernels).multiply(ProductAt(point, line[0]));
      RT2_DISPATCH(kProductKernels).multiply(ProductAt(point + kInfinity, line[2]));
    } else {
      const auto down = [&](int column) {
        return FilterPolynomial{
            {Tap(0, column), Tap(1, column), Tap(2, column)}, kPoints[row], Buffer(column)};
      };
      Multiply(point, down(0));
      Multiply(point + kInfinity, down(2));
      RT2_DISPATCH(kWinogradKernels).transform_filter(down(1), first.depth, first.columns);
    }
    for (int column = 1; column < kInfinity; ++column)
      Multiply(point + column, {line, kPoints[column], Buffer(3)});
  }
};

}  // namespace

bool Winograd::Pays(const Window& window, int64_t outputs) {
  const auto plain_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.inputs > 0;
  };
  if (!window.flat() || !plain_three(window.height()) || !plain_three(window.width()) ||
      window.channels % kPanelWidth != 0 || outputs % kPanelWidth != 0) {
    return false;
  }
  // In multiply-adds. The transforms' costs were measured on Zen 3.
  constexpr double kFilterCost = 100;
  constexpr double kTileCost = 350;
  const int64_t tiles = TileCount(window);
  const double pairs = 1.0 * window.channels * outputs;
  const double cost = pairs * kWinogradPoints * tiles +
                      pairs * kFilterCost * DivideUp(tiles, kBlockTiles) +
                      kTileCost * tiles * (window.channels + outputs);
  // The direct way gathers each tap's channels, which few outputs do not pay for.
  constexpr double kGatherCost = 8;
  const double direct =
      (pairs + kGatherCost * window.channels) * kFilterTaps * window.output_pixels();
  return tiles >= kWinogradRows && cost < direct;
}

Winograd::Winograd(const Window& window, int64_t outputs, int64_t groups, int threads,
                   ScratchPlan& scratch)
    : window_(window),
      outputs_(outputs),
      groups_(groups),
      tiles_(TileCount(window)),
      blocks_(DivideUp(tiles_, kBlockTiles)),
      chunk_(std::min(window.channels, kChunkChannels)),
      strip_(RT2_DISPATCH(kProductKernels).tile_columns),
      held_(threads) {
  if (groups == 1)
    blocks_ = std::clamp(tiles_ / kFewestBlockTiles, blocks_, RoundUp(blocks_, threads));
  const int64_t block_tiles = DivideUp(tiles_, blocks_);
  sums_stride_ = (block_tiles * strip_) | kPanelWidth;
  input_points_ = scratch.Add(
      ScratchSize({DivideUp(window.channels, chunk_), kWinogradPoints, PointStride(block_tiles)}));
  filter_points_ = scratch.Add(kFilterBuffers * (chunk_ * strip_ + kBufferGap));
  sums_ = scratch.Add(kWinogradPoints * sums_stride_);
  windows_ = scratch.Add(kWinogradTile * kFilterTaps * window.channels);
}

WinogradTile Winograd::TileAt(int64_t index) const {
  const int64_t across = TilesAlong(window_.width());
  const int64_t down = TilesAlong(window_.height());
  return {index / across / down, index / across % down * kWinogradTile,
          index % across * kWinogradTile};
}

// An odd number of cache lines, so that the 36 points of a tile fall into different sets.
int64_t Winograd::PointStride(int64_t tiles) const { return (tiles * chunk_) | kPanelWidth; }

void Winograd::TransformInput(const Block& block) const {
  static constexpr float kZeros[kChunkChannels] = {};
  const WindowAxis& height = window_.height();
  const WindowAxis& width = window_.width();
  const int64_t stride = PointStride(block.tiles.size());
  WinogradGuard guard(window_, block.x);
  for (int64_t index = block.tiles.begin; index < block.tiles.end; ++index) {
    const WinogradTile tile = TileAt(index);
    block.direct_rows[index - block.tiles.begin] = guard.DirectRows(tile);
    Rows points = {block.points + (index - block.tiles.begin) * chunk_, stride};
    for (int64_t channel = 0; channel < window_.channels; channel += chunk_) {
      const float* image = block.x + tile.image * window_.image_stride + channel;
      const float* patch[kWinogradPoints];
      for (int i = 0; i < kWinogradPatch; ++i) {
        const int64_t row = tile.top - height.pad + i;
        for (int j = 0; j < kWinogradPatch; ++j) {
          const int64_t column = tile.left - width.pad + j;
          patch[i * kWinogradPatch + j] =
              height.Holds(row) && width.Holds(column)
                  ? image + row * height.input_stride + column * width.input_stride
                  : kZeros;
        }
      }
      RT2_DISPATCH(kWinogradKernels)
          .transform_input(patch, std::min(chunk_, window_.channels - channel), points);
      points.data += kWinogradPoints * stride;
    }
  }
}

// `sums` has a row for each point, which holds `strip_` columns for each tile.
void Winograd::Multiply(const Block& block, Panels filter, int64_t columns, float* space,
                        Rows sums) const {
  const int64_t channels = window_.channels;
  const int64_t stride = PointStride(block.tiles.size());
  for (int64_t channel = 0; channel < channels; channel += chunk_) {
    const ChunkProducts products = {
        .filter = filter.At(channel, 0),
        .upcoming =
            channel + chunk_ < channels ? filter.At(channel + chunk_, 0) : filter.At(0, strip_),
        .tap_rows = channels,
        .inputs = {block.points + channel / chunk_ * kWinogradPoints * stride, stride},
        .sums = sums,
        .accumulate = channel > 0,
        .first = {.a = {nullptr, chunk_},
                  .y = {nullptr, strip_},
                  .rows = block.tiles.size(),
                  .depth = std::min(chunk_, channels - channel),
                  .columns = columns},
        .space = {space, chunk_ * strip_ + kBufferGap}};
    for (int row = 0; row < kWinogradPatch; ++row) products.MultiplyRow(row);
  }
}

// For neighbours in one row of a tile.
void Winograd::SumDirectly(const float* x, Range pixels, const Strip& strip, float* space) const {
  const int64_t depth = kFilterTaps * window_.channels;
  const Rows windows = {space, depth};
  GatherPatches(window_, x, window_.channels, pixels, {0, depth}, windows);
  const Destination output = strip.output.At(pixels.begin, 0);
  RT2_DISPATCH(kProductKernels)
      .multiply({.a = windows,
                 .b = strip.filter,
                 .y = output.y,
                 .rows = pixels.size(),
                 .depth = depth,
                 .columns = strip.columns,
                 .finish = output.finish});
}

bool Winograd::TransformOutput(const Block& block, ConstRows sums, const Strip& strip,
                               float* space) const {
  const int64_t height = window_.height().outputs;
  const int64_t width = window_.width().outputs;
  bool finite = true;
  for (int64_t index = 0; index < block.tiles.size(); ++index, sums.data += strip_) {
    const WinogradTile tile = TileAt(block.tiles.begin + index);
    const int64_t first_pixel = (tile.image * height + tile.top) * width + tile.left;
    const Destination corner = strip.output.At(first_pixel, 0);
    const WinogradOutput part = {.sums = sums,
                                 .channels = strip.columns,
                                 .height = std::min<int64_t>(kWinogradTile, height - tile.top),
                                 .width = std::min<int64_t>(kWinogradTile, width - tile.left),
                                 .image_width = width,
                                 .finish = corner.finish,
                                 .y = corner.y};
    const TileRows direct = block.direct_rows[index];
    if (!direct.all()) finite = RT2_DISPATCH(kWinogradKernels).transform_output(part) && finite;
    if (direct.none() && corner.activation == nullptr && !corner.after) continue;
    for (int64_t row = 0; row < part.height; ++row) {
      const int64_t pixel = first_pixel + row * width;
      if (direct[row]) SumDirectly(block.x, {pixel, pixel + part.width}, strip, space);
      corner.At(row * width, 0).Complete(part.width, strip.columns);
    }
  }
  return finite;
}

bool Winograd::Run(const float* x, Panels filter, const Destination& output, const StepData& data) {
  for (Held& held : held_) held.index = -1;
  std::atomic<bool> finite = true;
  const int64_t strips = DivideUp(outputs_, strip_);
  data.pool.ParallelFor(blocks_ * groups_ * strips, [&](int64_t task, int worker) {
    ThrowIfInterrupted();
    const int64_t index = task / strips;
    const int64_t group = index % groups_;
    Held& held = held_[worker];
    const Block block = {PartOf(tiles_, blocks_, index / groups_), input_points_.For(data, worker),
                         x + group * window_.channels, held.direct_rows.data()};
    if (held.index != index) {
      held.index = index;
      TransformInput(block);
    }
    const int64_t own_column = task % strips * strip_;
    const int64_t column = group * outputs_ + own_column;
    const Strip strip = {filter.At(0, column), std::min(strip_, outputs_ - own_column),
                         output.At(0, column)};
    const Rows sums = {sums_.For(data, worker), sums_stride_};
    Multiply(block, strip.filter, strip.columns, filter_points_.For(data, worker), sums);
    if (!TransformOutput(block, sums, strip, windows_.For(data, worker))) finite = false;
  });
  return finite;
}

}  // namespace rt2
