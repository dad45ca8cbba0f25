#include "runtime_rt2/cpu/gemm/winograd.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

constexpr int64_t kFilterTaps = 9;
// Threads that would get fewer share a block, and each transforms its input for itself. That is
// quicker than passing the points, which are larger than the input, from core to core.
constexpr int64_t kFewestBlockTiles = 24;
// A load that follows a store 4 KB away waits for it, so buffers start about 1 KB apart in a page.
constexpr int64_t kBufferGap = 1024;
// Within a row of points. The filter's inner points may be made from its outer ones.
constexpr std::array<int, kWinogradPatch> kPointOrder = {0, 5, 1, 2, 3, 4};

bool Applies(const GemmProblem& problem) {
  const WinogradKernels* transforms = problem.kernel->winograd;
  if (transforms == nullptr || !problem.a.window() || problem.a.rounded()) return false;
  const Window& window = *problem.a.window();
  const auto suits = [&](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == window.width().dilation &&
           axis.inputs > 0;
  };
  return window.flat() && suits(window.height()) && suits(window.width()) &&
         window.channels >= kFewestWinogradChannels &&
         window.channels % transforms->input_unit == 0 &&
         WinogradTiles(window).size() >= kFewestWinogradTiles;
}

// From a tile to the next, in a tensor of those strides. It is only a guess, for prefetching.
int64_t StepToNext(const WinogradTile& tile, int64_t dilation, int64_t line, int64_t pixel) {
  if (tile.neighbours > 1 || dilation > 1) return kWinogradTile * pixel;
  return kWinogradTile * line - tile.left * pixel;
}

// The addresses of a patch's pixels, a chunk of channels at a time.
class Patch {
 public:
  Patch(const Window& window, const ImageGroup& image) : window_(window), image_(image) {
    padding_.fill(image.padding);
  }

  void MoveTo(const WinogradTile& tile) {
    const WindowAxis& height = window_.height();
    const WindowAxis& width = window_.width();
    const int64_t pixel_bytes = width.input_stride * image_.element_size;
    patch_.next = StepToNext(tile, width.dilation, height.input_stride * image_.element_size,
                             width.dilation * pixel_bytes);
    const Range inside = CellsInside(width, tile.left, kWinogradPatch);
    patch_.pixels.fill(padding_.data());
    for (int i = 0; i < kWinogradPatch; ++i) {
      const int64_t row = height.InputAt(tile.top, i);
      if (!height.Holds(row)) continue;
      const std::byte* line =
          image_.data +
          (tile.image * window_.image_stride + row * height.input_stride) * image_.element_size;
      for (int64_t j = inside.begin; j < inside.end; ++j)
        patch_.pixels[i * kWinogradPatch + j] = line + width.InputAt(tile.left, j) * pixel_bytes;
    }
  }
  void NextChunk() {
    const int64_t step = kWinogradChunk * image_.element_size;
    for (const std::byte*& pixel : patch_.pixels) pixel += pixel == padding_.data() ? 0 : step;
  }
  const WinogradPatch& pixels() const { return patch_; }

 private:
  const Window& window_;
  ImageGroup image_;
  alignas(kCacheLine) std::array<std::byte, kWinogradChunk * sizeof(float)> padding_ = {};
  WinogradPatch patch_;
};

}  // namespace

bool Winograd::Pays(const GemmProblem& problem) {
  if (!Applies(problem)) return false;
  const WinogradKernels& transforms = *problem.kernel->winograd;
  const WinogradCosts& costs = transforms.costs;
  const int64_t channels = problem.a.window()->channels;
  const int64_t tiles = WinogradTiles(*problem.a.window()).size();
  const int64_t columns = RoundUp(problem.columns, kPanelWidth);
  const double pairs = 1.0 * channels * columns;
  const double cost = pairs * kWinogradPoints * tiles * costs.product +
                      pairs * DivideUp(tiles, transforms.block_tiles) * costs.filter +
                      costs.tile * tiles * (RoundUp(channels, kPanelWidth) + columns);
  return pairs > 0 && cost < (pairs + costs.im2col * channels) * kFilterTaps * problem.rows;
}

size_t Winograd::Prepare(const GemmProblem& problem, int threads) {
  problem_ = problem;
  products_ = &SelectMicroKernel(transforms().points, transforms().filter_points);
  // It reads the whole depth, which is too much to widen for so few rows.
  direct_ = widens() ? &SelectMicroKernel(DataType::kFloat, problem.b.encoding()) : problem.kernel;
  tiles_ = WinogradTiles(window());
  strip_ = narrows() ? kQuantizedStrip : product_columns();
  SplitForThreads(threads);
  held_blocks_.resize(threads);
  const int64_t panels = problem.batches * PanelCount(problem.columns);
  if (transforms().measure_filter != nullptr && panels != std::ssize(point_scales_)) {
    point_scales_.resize(panels);
    measured_filter_ = nullptr;
  }
  return PlanScratch();
}

void Winograd::SplitForThreads(int threads) {
  blocks_ = DivideUp(tiles_.size(), transforms().block_tiles);
  if (problem_.batches == 1)
    blocks_ = std::clamp(tiles_.size() / kFewestBlockTiles, blocks_, RoundUp(blocks_, threads));
  // Where that leaves a thread idle, smaller blocks are the lesser evil.
  const int64_t block_tasks = problem_.batches * DivideUp(problem_.columns, strip_);
  blocks_ = std::max(blocks_,
                     std::min(threads / block_tasks, tiles_.size() / (2 * kFewestWinogradTiles)));
}

size_t Winograd::PlanScratch() {
  const int64_t channels = window().channels;
  const int64_t tiles = DivideUp(tiles_.size(), blocks_);
  const int64_t depth = std::min(channels, kWinogradChunk) / transforms().channels_per_element;
  tile_bytes_ = products_->rounds() ? RoundedBytes(depth) : depth * SizeOf(transforms().points);
  input_stride_ = SpacedStride(tiles * tile_bytes_);
  filter_stride_ = SpacedStride(tile_bytes_ * product_columns() + kBufferGap);
  output_stride_ = SpacedStride(tiles * product_columns() * kAccumulatorSize);
  ScratchPlan scratch;
  input_points_ = scratch.Add<std::byte>(
      ScratchSize({DivideUp(channels, kWinogradChunk), kWinogradPoints, input_stride_}));
  if (widens()) widened_filter_ = scratch.Add<std::byte>(kFilterTaps * filter_stride_);
  filter_points_ = scratch.Add<std::byte>(transforms().filter_buffers * filter_stride_);
  output_points_ = scratch.Add<std::byte>(kWinogradPoints * output_stride_);
  direct_rows_ = scratch.Add<TileRows>(tiles);
  if (transforms().measure != nullptr)
    patches_ = scratch.Add<std::byte>(ScratchSize({kWinogradTile, problem_.depth, sizeof(float)}));
  if (direct_->rounds())
    rounded_patches_ = scratch.Add<std::byte>(kWinogradTile * RoundedBytes(problem_.depth));
  if (narrows())
    accumulators_ =
        scratch.Add<std::byte>(tiles * kWinogradTile * kWinogradTile * kQuantizedStripStride);
  return scratch.bytes();
}

Winograd::Target Winograd::TargetOf(const Task& task, const EpilogueStrip& epilogue,
                                    int64_t index) const {
  const WinogradTile tile = tiles_[index];
  const int64_t width = window().width().outputs;
  const int64_t pixel = (tile.image * window().height().outputs + tile.top) * width + tile.left;
  if (!narrows()) {
    const AnyRows y = epilogue.Output(pixel);
    return {tile, pixel, {y.data, y.stride * dilation()}, width};
  }
  const AnyRows all = {accumulators_.In(task.scratch), kQuantizedStripStride};
  return {tile, pixel, all.At((index - task.tiles.begin) * kWinogradTile, 0),
          task.tiles.size() * kWinogradTile};
}

// A row for each point.
AnyRows Winograd::InputPoints(const Task& task, int64_t chunk) const {
  return AnyRows(input_points_.In(task.scratch), input_stride_).At(chunk * kWinogradPoints, 0);
}

void Winograd::TransformInput(const Task& task) const {
  const ImageGroup image = problem_.a.Group(task.data, task.group);
  Patch patch(window(), image);
  WinogradGuard guard(window(), image, transforms());
  TileRows* direct_rows = direct_rows_.In(task.scratch);
  const AnyRows points = InputPoints(task, 0);
  for (int64_t index = 0; index < task.tiles.size();) {
    const WinogradTile first = tiles_[task.tiles.begin + index];
    const int64_t count =
        std::min({task.tiles.size() - index, WinogradGuard::kMostTiles, first.neighbours});
    guard.FindDirectRows(first, {direct_rows + index, static_cast<size_t>(count)});
    for (const int64_t end = index + count; index < end; ++index) {
      patch.MoveTo(tiles_[task.tiles.begin + index]);
      for (int64_t channel = 0; channel < image.channels; channel += kWinogradChunk) {
        if (channel > 0) patch.NextChunk();
        transforms().transform_input(
            patch.pixels(), std::min(kWinogradChunk, image.channels - channel),
            points.At(channel / kWinogradChunk * kWinogradPoints, index * tile_bytes_));
      }
    }
  }
}

void Winograd::MeasureFilter(const GemmData& data, const StepData& step) {
  const int64_t panels = PanelCount(problem_.columns);
  step.pool.ParallelFor(std::ssize(point_scales_), [&](int64_t index, int /*worker*/) {
    transforms().measure_filter(StoredFilter(data, index / panels, 0, index % panels * kPanelWidth),
                                window().channels, point_scales_[index]);
  });
  measured_filter_ = data.b;
}

// From that channel and column on.
WinogradFilter Winograd::StoredFilter(const GemmData& data, int64_t group, int64_t channel,
                                      int64_t column) const {
  const int64_t panel = group * PanelCount(problem_.columns) + column / kPanelWidth;
  return {.first_tap = problem_.b.PanelsAt(data.b, group, channel, column),
          .tap_stride = problem_.b.OffsetOfRow(window().channels),
          .trailer = problem_.b.TrailerAt(data.b, group, column),
          .point_scales = point_scales_.empty() ? nullptr : &point_scales_[panel]};
}

WinogradFilter Winograd::FilterChunk(const Task& task, Range channels, Range columns) const {
  const GemmWeights& weights = problem_.b;
  if (task.holds_filter) return {};
  if (!widens()) return StoredFilter(task.data, task.group, channels.begin, columns.begin);
  const auto widen = [&](int64_t tap) {
    const Range rows = GemmProblem::Shifted(channels, tap * window().channels);
    return weights.InFloat32(task.data.b, {task.group, rows, columns},
                             widened_filter_.In(task.scratch) + tap * filter_stride_);
  };
  const AnyPanels first_tap = widen(0);
  for (int64_t tap = 1; tap < kFilterTaps; ++tap) widen(tap);
  return {first_tap, filter_stride_};
}

// The 36 products, for as many columns as the micro-kernel's tile takes.
void Winograd::Multiply(const Task& task, Range columns) const {
  const int64_t channels = window().channels;
  const AnyPanels panels = problem_.b.PanelsAt(task.data.b, task.group, 0, columns.begin);
  const AnyRows outputs = {output_points_.In(task.scratch), output_stride_};
  const int64_t chunk_bytes = problem_.b.OffsetOfRow(std::min(channels, kWinogradChunk));
  const int64_t tap_bytes = problem_.b.OffsetOfRow(channels);
  GemmBlock product = {.columns = RoundUp(columns.size(), kPanelWidth)};
  for (int64_t channel = 0; channel < channels; channel += kWinogradChunk) {
    const ConstAnyRows inputs = InputPoints(task, channel / kWinogradChunk);
    const Range chunk = {channel, std::min(channels, channel + kWinogradChunk)};
    const AnyPanels next = chunk.end < channels ? panels.At(problem_.b.OffsetOfRow(chunk.end), 0)
                                                : panels.At(0, product.columns);
    WinogradFilter filter = FilterChunk(task, chunk, columns);
    filter.buffers = {filter_points_.In(task.scratch), filter_stride_};
    filter.input_stride = input_stride_;
    filter.output_stride = output_stride_;
    filter.next = {next, tap_bytes, tap_bytes / channels / 2};
    product.depth = chunk.size() / transforms().channels_per_element;
    for (int index = 0; index < kWinogradPoints; ++index) {
      const int point = index - index % kWinogradPatch + kPointOrder[index % kWinogradPatch];
      product.rows = task.tiles.size();
      product.a = {inputs.row(point), tile_bytes_};
      product.c = {outputs.row(point), product_columns() * kAccumulatorSize};
      product.fused.addend = channel > 0 ? product.c : AnyRows();
      // Four products fetch one tap of the next chunk.
      product.upcoming = next.At(point / 4 * tap_bytes + point % 4 * chunk_bytes / 4, 0);
      const int64_t done = transforms().transform_filter(filter, point, product);
      product.rows -= done;
      product.a = product.a.At(done, 0);
      product.c = product.c.At(done, 0);
      product.fused.addend = product.fused.addend.At(done, 0);
      if (product.rows > 0) products_->multiply(product);
    }
  }
}

void Winograd::SumDirectly(const Task& task, Range columns, const WinogradOutput& tile,
                           int64_t first_pixel, TileRows lines) const {
  const ImageGroup image = problem_.a.Group(task.data, task.group);
  const AnyRows patches = {patches_.In(task.scratch), problem_.depth * image.element_size};
  for (int64_t line = 0; line < tile.height; ++line) {
    if (!lines[line]) continue;
    const int64_t together = dilation() == 1 ? tile.width : 1;
    for (int64_t j = 0; j < tile.width; j += together) {
      const int64_t pixel = first_pixel + (line * window().width().outputs + j) * dilation();
      Im2col(window(), image, {pixel, pixel + together}, {0, problem_.depth}, patches.At(j, 0));
    }
    GemmBlock block = {.a = patches,
                       .c = tile.c.At(line * tile.line_pixels, 0),
                       .rows = tile.width,
                       .depth = problem_.depth,
                       .columns = tile.columns,
                       .fused = tile.fused.At(line * tile.addend_line_pixels, 0)};
    if (direct_->rounds()) {
      const AnyRows rounded = {rounded_patches_.In(task.scratch), RoundedBytes(problem_.depth)};
      direct_->convert_activations(patches, tile.width, problem_.depth, rounded);
      block.a = rounded;
    }
    problem_.b.Fetch(*direct_, task.data.b, task.group, 0, columns.begin, nullptr, block);
    direct_->multiply(block);
  }
}

bool Winograd::TransformOutput(const Task& task, const EpilogueStrip& epilogue,
                               Range columns) const {
  const ConstAnyRows points = {output_points_.In(task.scratch), output_stride_};
  const TileRows* direct_rows = direct_rows_.In(task.scratch);
  const FusedEpilogue fused = epilogue.Fused(0);
  const int64_t within = columns.begin - task.columns.begin;
  bool finite = true;
  for (int64_t index = 0; index < task.tiles.size(); ++index) {
    const Target target = TargetOf(task, epilogue, task.tiles.begin + index);
    if (target.tile.height == 0 || target.tile.width == 0) continue;
    WinogradOutput tile = {
        .points = points.At(0, index * product_columns() * kAccumulatorSize),
        .columns = columns.size(),
        .height = target.tile.height,
        .width = target.tile.width,
        .line_pixels = target.line_pixels,
        .addend_line_pixels = window().width().outputs,
        .fused = fused.At(target.first_pixel, within),
        .c = target.c.At(0, within * kAccumulatorSize),
        .next =
            narrows() ? kWinogradTile : StepToNext(target.tile, dilation(), target.line_pixels, 1)};
    tile.fused.addend.stride *= dilation();
    const TileRows direct = direct_rows[index];
    if (!direct.all()) finite = transforms().transform_output(tile) && finite;
    if (direct.any()) SumDirectly(task, columns, tile, target.first_pixel, direct);
  }
  return finite;
}

// Without a dilation, a line of neighbouring tiles is a range of pixels in the output.
void Winograd::Finish(const Task& task, const EpilogueStrip& epilogue) const {
  const int64_t width = window().width().outputs;
  for (int64_t index = task.tiles.begin; index < task.tiles.end;) {
    const Target target = TargetOf(task, epilogue, index);
    const int64_t tiles = std::min(task.tiles.end - index, target.tile.neighbours);
    const int64_t pixels =
        std::min(tiles * kWinogradTile, DivideUp(width - target.tile.left, dilation()));
    const int64_t together = dilation() == 1 ? pixels : 1;
    for (int64_t line = 0; line < target.tile.height; ++line) {
      for (int64_t pixel = 0; pixel < pixels; pixel += together) {
        const int64_t first = target.first_pixel + (line * width + pixel) * dilation();
        epilogue.Finish(target.c.At(line * target.line_pixels + pixel, 0),
                        {first, first + together});
      }
    }
    index += tiles;
  }
}

bool Winograd::RunStrip(const Task& task) const {
  const EpilogueStrip epilogue(task.data.epilogue,
                               problem_.OutputColumns(task.group, task.columns));
  bool finite = true;
  for (int64_t column = task.columns.begin; column < task.columns.end;
       column += product_columns()) {
    const Range columns = {column, std::min(column + product_columns(), task.columns.end)};
    Multiply(task, columns);
    finite = TransformOutput(task, epilogue, columns) && finite;
  }
  if (EpilogueStrip::NeedsSecondPass(task.data.epilogue)) Finish(task, epilogue);
  return finite;
}

bool Winograd::Run(const GemmData& data, const StepData& step) {
  const int64_t groups = problem_.batches;
  // Narrow weights are constants, of which the compiler has judged the same.
  if (!widens() && transforms().suits != nullptr &&
      !transforms().suits({data.b, static_cast<size_t>(problem_.b.bytes())},
                          groups * problem_.columns, data.epilogue))
    return false;
  if (transforms().measure_filter != nullptr && measured_filter_ != data.b)
    MeasureFilter(data, step);
  std::ranges::fill(held_blocks_, -1);
  std::atomic<bool> finite = true;
  const int64_t strips = DivideUp(problem_.columns, strip_);
  const bool one_filter = transforms().filter_buffers == kWinogradPoints && groups == 1 &&
                          window().channels <= kWinogradChunk &&
                          problem_.columns <= product_columns();
  step.pool.ParallelFor(blocks_ * groups * strips, [&](int64_t index, int worker) {
    ThrowIfInterrupted();
    const int64_t block = index / strips;
    const Task task = {data,
                       step.ScratchOf(worker),
                       block % groups,
                       PartOf(tiles_.size(), blocks_, block / groups),
                       PartOf(problem_.columns, strips, index % strips, strip_),
                       one_filter && held_blocks_[worker] >= 0};
    if (std::exchange(held_blocks_[worker], block) != block) TransformInput(task);
    if (!RunStrip(task)) finite = false;
  });
  return finite;
}

}  // namespace rt2
