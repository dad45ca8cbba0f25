// Kernels that slide a window over an image: patches, pooling and depthwise convolution.
#include "runtime_rt2/base/element.h"
#include "runtime_rt2/cuda/kernels/activation.cuh"
#include "runtime_rt2/cuda/kernels/kernels.h"
#include "runtime_rt2/cuda/kernels/launch.cuh"
#include "runtime_rt2/encodings/panels.h"

namespace rt2::cuda {
namespace {

struct Image {
  struct Axis {
    Divisor outputs, kernel;
    int64_t stride, dilation, pad, inputs, step;

    __device__ bool Holds(int64_t at) const {
      return static_cast<uint64_t>(at) < static_cast<uint64_t>(inputs);
    }
  };
  // The window of one output pixel.
  struct Box {
    int64_t image_offset;
    int64_t first[3];
  };

  Axis axes[3];
  int64_t image_step;
  FloatRows cells;  // One row, in which a cell begins at its offset.

  Image(const Window& window, const BoundView& x) : image_step(x.strides[0]), cells(x) {
    for (size_t i = 0; i < window.axes.size(); ++i) {
      const WindowAxis& axis = window.axes[i];
      axes[i] = {Divisor(axis.outputs), Divisor(axis.kernel), axis.stride, axis.dilation, axis.pad,
                 axis.inputs,           x.strides[i + 1]};
    }
  }

  __device__ Box BoxOf(uint32_t pixel) const {
    Box box;
#pragma unroll
    for (int i = 2; i >= 0; --i)
      box.first[i] = axes[i].outputs.Take(pixel) * axes[i].stride - axes[i].pad;
    box.image_offset = pixel * image_step;
    return box;
  }

  // Calls visit(tap, offset) for the taps that are not padding, from axis kAxis inwards.
  template <int kAxis = 0, class Visit>
  __device__ void ForEachTap(const Box& box, uint32_t tap, int64_t offset, Visit visit) const {
    if constexpr (kAxis == 3) {
      visit(tap, offset);
    } else {
      const Axis& axis = axes[kAxis];
      int64_t at = box.first[kAxis];
      for (uint32_t i = 0; i < axis.kernel.value(); ++i, at += axis.dilation) {
        if (!axis.Holds(at)) continue;
        ForEachTap<kAxis + 1>(box, tap * axis.kernel.value() + i, offset + at * axis.step, visit);
      }
    }
  }
};

// A patch is a row of runs that are contiguous in the image: the channels of one tap, or if they
// adjoin, as they do in a first layer, those of all taps along the width.
struct PatchJob {
  Image image;
  FloatRows patches;
  Divisor octets, groups, run_size;
  int inputs;
  int taps_in_run;
  uint32_t runs;
  uint32_t first_pixel;
  uint32_t rows;
};

// The elements from `begin` to `end` are not padding.
struct Run {
  int64_t offset;
  int begin;
  int end;
};

__device__ Run RunOf(const PatchJob& job, const Image::Box& box, uint32_t run) {
  if (run >= job.runs) return {};
  const auto& [depth, height, width] = job.image.axes;
  const int64_t x =
      box.first[2] + (job.taps_in_run > 1 ? 0 : width.kernel.Take(run) * width.dilation);
  const int64_t y = box.first[1] + height.kernel.Take(run) * height.dilation;
  const int64_t z = box.first[0] + run * depth.dilation;
  if (!depth.Holds(z) || !height.Holds(y)) return {};
  const auto elements = [&](int64_t taps) {
    return static_cast<int>(min(max(taps, int64_t{0}), int64_t{job.taps_in_run})) * job.inputs;
  };
  return {box.image_offset + z * depth.step + y * height.step + x * width.step, elements(-x),
          elements(width.inputs - x)};
}

__global__ void Patches(const __grid_constant__ PatchJob job) {
  AwaitPredecessor();
  uint32_t row = ThreadNumber();
  const int column = job.octets.Take(row) * kOctet;
  if (row >= job.rows) return;
  uint32_t pixel = row;
  const int first_channel = job.groups.Take(pixel) * job.inputs;
  Image::Box box = job.image.BoxOf(job.first_pixel + pixel);
  box.image_offset += first_channel;
  const FloatRows& cells = job.image.cells;
  uint32_t number = column;
  Octet octet = {};
  // `first` is the octet's place in each run that it meets.
  for (int first = job.run_size.Take(number); first > -kOctet; first -= job.run_size.value()) {
    const Run run = RunOf(job, box, number++);
    if (first >= run.begin && first + kOctet <= run.end) {
      octet = cells.Load(0, run.offset + first, kOctet);
      break;
    }
    VisitFloatType(cells.dtype, [&]<class T>(T) {
      const T* source = reinterpret_cast<const T*>(cells.data) + run.offset + first;
      ForOctet([&](int i) {
        if (first + i >= run.begin && first + i < run.end) octet[i] = source[i];
      });
    });
  }
  job.patches.Store(octet, row, column, job.patches.stride - column);
}

enum class Slide : uint8_t { kMax, kAverage, kFilter };

// A thread takes an octet of an output pixel.
struct SlideJob {
  Image image;
  FloatRows y;
  Divisor octets;
  uint32_t pixels;
  int channels;
  Range counted[3];  // The cells that an average divides by.
  FloatRows filter, bias;
  Activation activation;

  SlideJob(const Window& window, const BoundView& x, const BoundView& rows)
      : image(window, x),
        y(rows),
        octets(DivideUp(rows.dims[1], kOctet)),
        pixels(rows.dims[0]),
        channels(rows.dims[1]) {}

  Blocks blocks() const { return ThreadForEach(int64_t{pixels} * octets.value()); }
};

__device__ float CountedCells(const SlideJob& job, const Image::Box& box) {
  float cells = 1;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const Image::Axis& axis = job.image.axes[i];
    int count = 0;
    for (uint32_t tap = 0; tap < axis.kernel.value(); ++tap) {
      const int64_t at = box.first[i] + tap * axis.dilation;
      count += at >= job.counted[i].begin && at < job.counted[i].end ? 1 : 0;
    }
    cells *= count;
  }
  return cells;
}

template <Slide kSlide>
__global__ void SlideWindow(const __grid_constant__ SlideJob job) {
  AwaitPredecessor();
  uint32_t pixel = ThreadNumber();
  const int column = job.octets.Take(pixel) * kOctet;
  if (pixel >= job.pixels) return;
  const int count = job.channels - column;
  const Image::Box box = job.image.BoxOf(pixel);
  Octet total;
  ForOctet([&](int i) { total[i] = kSlide == Slide::kMax ? -INFINITY : 0; });
  job.image.ForEachTap(box, 0, box.image_offset + column, [&](uint32_t tap, int64_t offset) {
    const Octet cell = job.image.cells.Load(0, offset, count);
    if constexpr (kSlide == Slide::kFilter) {
      const Octet weights =
          job.filter.Load(column / kPanelWidth, tap * kPanelWidth + column % kPanelWidth, kOctet);
      ForOctet([&](int i) { total[i] += cell[i] * weights[i]; });
    } else {
      ForOctet([&](int i) {
        total[i] = kSlide == Slide::kMax ? Larger(total[i], cell[i]) : total[i] + cell[i];
      });
    }
  });
  if constexpr (kSlide == Slide::kAverage) {
    const float cells = CountedCells(job, box);
    ForOctet([&](int i) { total[i] /= cells; });
  }
  if constexpr (kSlide == Slide::kFilter) {
    const Octet bias = job.bias ? job.bias.Load(0, column, count) : Octet{};
    ForOctet([&](int i) { total[i] += bias[i]; });
    Activate(job.activation, total);
  }
  job.y.Store(total, pixel, column, count);
}

}  // namespace

void LaunchPatches(const Window& window, const BoundView& x, int64_t first_pixel,
                   const BoundView& patches, cudaStream_t stream) {
  const int64_t groups = patches.dims[1];
  const int64_t inputs = window.channels / groups;
  const bool adjoin = window.width().dilation == 1 && x.strides[3] == inputs;
  const int64_t taps_in_run = adjoin ? window.width().kernel : 1;
  PatchJob job = {.image = Image(window, x),
                  .patches = FloatRows(patches),
                  .octets = Divisor(DivideUp(patches.dims[2], kOctet)),
                  .groups = Divisor(groups),
                  .run_size = Divisor(taps_in_run * inputs),
                  .inputs = static_cast<int>(inputs),
                  .taps_in_run = static_cast<int>(taps_in_run),
                  .runs = static_cast<uint32_t>(window.taps() / taps_in_run),
                  .first_pixel = static_cast<uint32_t>(first_pixel),
                  .rows = static_cast<uint32_t>(patches.dims[0] * groups)};
  job.patches.stride = patches.dims[2];
  Launch<Patches>(ThreadForEach(int64_t{job.rows} * job.octets.value()), job, stream);
}

void LaunchPool(const Window& window, bool average, std::span<const int64_t> counted,
                const BoundView& x, const BoundView& y, cudaStream_t stream) {
  SlideJob job(window, x, y);
  if (!average) return Launch<SlideWindow<Slide::kMax>>(job.blocks(), job, stream);
  for (size_t i = 0; i < window.axes.size(); ++i) {
    job.counted[i] = {-counted[i], window.axes[i].inputs + counted[window.axes.size() + i]};
  }
  Launch<SlideWindow<Slide::kAverage>>(job.blocks(), job, stream);
}

void LaunchDepthwise(const Window& window, const BoundView& x, const BoundView& filter,
                     const BoundEpilogue& epilogue, const BoundView& y, cudaStream_t stream) {
  SlideJob job(window, x, y);
  job.filter = FloatRows(filter);
  job.bias = FloatRows(epilogue.bias);
  job.activation = epilogue.activation;
  Launch<SlideWindow<Slide::kFilter>>(job.blocks(), job, stream);
}

}  // namespace rt2::cuda
