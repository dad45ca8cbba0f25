#include "runtime_rt2/dense/winograd.h"

#include <algorithm>
#include <atomic>

#include "runtime_rt2/device/thread_pool.h"

namespace rt2 {
namespace {

constexpr int64_t kFilterTaps = 9;
// Six points of a filter for this many channels fill most of the L1 cache.
constexpr int64_t kChunkChannels = 64;
// Enough to make the filter's transform a small share, and few enough for the sums to stay in L2.
constexpr int64_t kBlockTiles = 54;

int64_t TilesAlong(const WindowAxis& axis) { return DivideUp(axis.outputs, kWinogradTile); }

int64_t TileCount(const Window& window) {
  return window.images * TilesAlong(window.height()) * TilesAlong(window.width());
}

}  // namespace

bool Winograd::Pays(const Window& window, int64_t outputs) {
  const auto plain_three = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.inputs > 0;
  };
  const WindowAxis& depth = window.axes[0];
  if (depth.kernel != 1 || depth.inputs != 1 || depth.outputs != 1 || depth.pad != 0 ||
      !plain_three(window.height()) || !plain_three(window.width()) ||
      window.channels % kPanelWidth != 0 || outputs % kPanelWidth != 0) {
    return false;
  }
  // In multiply-adds. The transforms' costs were measured on Zen 3.
  constexpr double kFilterCost = 100;
  constexpr double kTileCost = 350;
  constexpr int64_t kFewestRows = 4;  // A product with fewer takes no less time.
  const int64_t tiles = TileCount(window);
  const double pairs = 1.0 * window.channels * outputs;
  const double cost = pairs * kWinogradPoints * std::max(tiles, kFewestRows) +
                      pairs * kFilterCost * DivideUp(tiles, kBlockTiles) +
                      kTileCost * tiles * (window.channels + outputs);
  return cost < pairs * kFilterTaps * window.output_pixels();
}

Winograd::Winograd(const Window& window, int64_t outputs, int threads, ScratchPlan& scratch)
    : window_(window),
      outputs_(outputs),
      tiles_(TileCount(window)),
      blocks_(DivideUp(tiles_, kBlockTiles)),
      chunk_(std::min(window.channels, kChunkChannels)),
      strip_(RT2_DISPATCH(kProductKernels).tile_columns),
      threads_share_blocks_(blocks_ < threads) {
  if (!threads_share_blocks_) blocks_ = RoundUp(blocks_, threads);
  const int64_t block_tiles = DivideUp(tiles_, blocks_);
  sums_stride_ = (block_tiles * strip_) | kPanelWidth;
  zeros_ = scratch.Add(chunk_);
  input_points_ = scratch.Add(ScratchSize({DivideUp(window.channels, chunk_), kWinogradPoints,
                                           PointStride({{0, block_tiles}, nullptr})}),
                              threads_share_blocks_ ? 1 : threads);
  filter_points_ = scratch.Add(kWinogradPatch * (chunk_ * strip_ + kPanelWidth), threads);
  sums_ = scratch.Add(kWinogradPoints * sums_stride_, threads);
}

Winograd::Tile Winograd::TileAt(int64_t index) const {
  const int64_t across = TilesAlong(window_.width());
  const int64_t down = TilesAlong(window_.height());
  return {index / across / down, index / across % down * kWinogradTile,
          index % across * kWinogradTile};
}

// An odd number of cache lines, so that the 36 points of a tile fall into different sets.
int64_t Winograd::PointStride(const Block& block) const {
  return (block.tiles.size() * chunk_) | kPanelWidth;
}

void Winograd::TransformInput(const float* x, const float* zeros, const Block& block,
                              Range tiles) const {
  const WindowAxis& height = window_.height();
  const WindowAxis& width = window_.width();
  const int64_t stride = PointStride(block);
  for (int64_t index = tiles.begin; index < tiles.end; ++index) {
    const Tile tile = TileAt(index);
    Rows points = {block.points + (index - block.tiles.begin) * chunk_, stride};
    for (int64_t channel = 0; channel < window_.channels; channel += chunk_) {
      const float* image = x + tile.image * window_.image_stride + channel;
      const float* patch[kWinogradPoints];
      for (int i = 0; i < kWinogradPatch; ++i) {
        const int64_t row = tile.top - height.pad + i;
        for (int j = 0; j < kWinogradPatch; ++j) {
          const int64_t column = tile.left - width.pad + j;
          patch[i * kWinogradPatch + j] =
              height.Holds(row) && width.Holds(column)
                  ? image + row * height.input_stride + column * width.input_stride
                  : zeros;
        }
      }
      RT2_DISPATCH(kWinogradKernels)
          .transform_input(patch, std::min(chunk_, window_.channels - channel), points);
      points.data += kWinogradPoints * stride;
    }
  }
}

// `sums` has a row for each point, which holds `strip_` columns for each tile.
void Winograd::Multiply(const Block& block, Panels filter, int64_t columns, float* filter_points,
                        Rows sums) const {
  const auto transform_filter = RT2_DISPATCH(kWinogradKernels).transform_filter;
  const auto multiply = RT2_DISPATCH(kProductKernels).multiply;
  const int64_t channels = window_.channels;
  const int64_t panel_size = chunk_ * kPanelWidth;
  const Rows weights = {filter_points, chunk_ * strip_ + kPanelWidth};
  ProductBlock product = {
      .a = {block.points, chunk_}, .rows = block.tiles.size(), .columns = columns};
  for (int64_t channel = 0; channel < channels; channel += chunk_) {
    product.depth = std::min(chunk_, channels - channel);
    const Panels next =
        channel + chunk_ < channels ? filter.At(channel + chunk_, 0) : filter.At(0, strip_);
    for (int point = 0; point < kWinogradPoints; ++point) {
      for (int64_t panel = 0; point % kWinogradPatch == 0 && panel < PanelCount(columns); ++panel) {
        transform_filter(point / kWinogradPatch,
                         {filter.At(channel, panel * kPanelWidth).data, channels * kPanelWidth},
                         product.depth * kPanelWidth, weights.At(0, panel * panel_size));
      }
      product.b = {weights.row(point % kWinogradPatch), panel_size};
      product.y = {sums.row(point), strip_};
      product.finish.addend = channel == 0 ? ConstRows{} : product.y;
      // Four products fetch one tap of the next chunk.
      product.upcoming = next.At(point / 4 * channels + point % 4 * chunk_ / 4, 0);
      multiply(product);
      product.a.data += PointStride(block);
    }
  }
}

bool Winograd::TransformOutput(Range tiles, ConstRows sums, int64_t columns,
                               const Destination& output) const {
  const int64_t height = window_.height().outputs;
  const int64_t width = window_.width().outputs;
  bool finite = true;
  for (int64_t index = tiles.begin; index < tiles.end; ++index, sums.data += strip_) {
    const Tile tile = TileAt(index);
    const Destination corner = output.At((tile.image * height + tile.top) * width + tile.left, 0);
    const WinogradOutput part = {.sums = sums,
                                 .channels = columns,
                                 .height = std::min<int64_t>(kWinogradTile, height - tile.top),
                                 .width = std::min<int64_t>(kWinogradTile, width - tile.left),
                                 .image_width = width,
                                 .finish = corner.finish,
                                 .y = corner.y};
    finite = RT2_DISPATCH(kWinogradKernels).transform_output(part) && finite;
    if (corner.activation == nullptr && !corner.after) continue;
    for (int64_t row = 0; row < part.height; ++row)
      corner.At(row * width, 0).Complete(part.width, columns);
  }
  return finite;
}

bool Winograd::Run(const float* x, Panels filter, const Destination& output,
                   const StepData& data) const {
  float* zeros = zeros_.For(data);
  std::fill_n(zeros, chunk_, 0.0F);
  std::atomic<bool> finite = true;
  const int64_t strips = DivideUp(outputs_, strip_);
  const auto convolve_strip = [&](const Block& block, int64_t strip, int worker) {
    const int64_t column = strip * strip_;
    const int64_t columns = std::min(strip_, outputs_ - column);
    const Rows sums = {sums_.For(data, worker), sums_stride_};
    Multiply(block, filter.At(0, column), columns, filter_points_.For(data, worker), sums);
    if (!TransformOutput(block.tiles, sums, columns, output.At(0, column))) finite = false;
  };

  if (!threads_share_blocks_) {
    data.pool.ParallelFor(blocks_, [&](int64_t index, int worker) {
      const Block block = {PartOf(tiles_, blocks_, index), input_points_.For(data, worker)};
      TransformInput(x, zeros, block, block.tiles);
      for (int64_t strip = 0; strip < strips; ++strip) convolve_strip(block, strip, worker);
    });
    return finite;
  }
  for (int64_t index = 0; index < blocks_; ++index) {
    const Block block = {PartOf(tiles_, blocks_, index), input_points_.For(data)};
    data.pool.ParallelRanges(
        block.tiles.size(), 1, [&](int64_t begin, int64_t end, int /*worker*/) {
          TransformInput(x, zeros, block, {block.tiles.begin + begin, block.tiles.begin + end});
        });
    data.pool.ParallelFor(strips,
                          [&](int64_t strip, int worker) { convolve_strip(block, strip, worker); });
  }
  return finite;
}

}  // namespace rt2
