// Kernels that slide a window over an image: patches, pooling and depthwise convolution.
#include "runtime_rt2/cuda/kernels/activation.cuh"
#include "runtime_rt2/cuda/kernels/kernels.h"
#include "runtime_rt2/cuda/kernels/launch.cuh"
#include "runtime_rt2/dense/panels.h"
#include "runtime_rt2/kernels/element.h"

namespace rt2::cuda {
namespace {

struct Image {
  struct Axis {
    Divisor outputs, kernel;
    int64_t stride, dilation, pad, inputs, step;
  };
  // The window of one output pixel.
  struct Box {
    int64_t image_offset;
    int64_t first[3];
  };

  Axis axes[3];
  int64_t image_step;
  FloatRows cells;  // One row, in which a cell begins at its offset.

  Image(const Window& window, const Array& x) : image_step(x.strides[0]), cells(x) {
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

  // False for padding.
  __device__ bool Locate(const Box& box, uint32_t tap, int64_t& offset) const {
    bool inside = true;
    offset = box.image_offset;
#pragma unroll
    for (int i = 2; i >= 0; --i) {
      const int64_t at = box.first[i] + axes[i].kernel.Take(tap) * axes[i].dilation;
      inside = inside && at >= 0 && at < axes[i].inputs;
      offset += at * axes[i].step;
    }
    return inside;
  }
};

struct PatchJob {
  Image image;
  FloatRows patches;
  Divisor octets, groups, inputs;
  uint32_t first_pixel;
  uint32_t rows;
  int depth;
};

__global__ void Patches(const __grid_constant__ PatchJob job) {
  AwaitPredecessor();
  uint32_t row = ThreadNumber();
  const int column = job.octets.Take(row) * kOctet;
  if (row >= job.rows) return;
  uint32_t pixel = row;
  const int64_t first_channel = job.groups.Take(pixel) * int64_t{job.inputs.value()};
  const Image::Box box = job.image.BoxOf(job.first_pixel + pixel);
  const FloatRows& cells = job.image.cells;
  uint32_t tap = column;
  uint32_t channel = job.inputs.Take(tap);
  int64_t offset = 0;
  bool inside = job.image.Locate(box, tap, offset);
  Octet octet = {};
  if (channel + kOctet <= job.inputs.value()) {
    if (inside) octet = cells.Load(0, offset + first_channel + channel, kOctet);
  } else {
    ForOctet([&](int i) {
      if (inside && column + i < job.depth) {
        octet[i] = LoadFloat(cells.data, cells.dtype, offset + first_channel + channel);
      }
      if (++channel == job.inputs.value()) {
        channel = 0;
        inside = job.image.Locate(box, ++tap, offset);
      }
    });
  }
  job.patches.Store(octet, row, column, job.patches.stride - column);
}

enum class Slide : uint8_t { kMax, kAverage, kFilter };

// An octet of an output pixel is shared by `lanes` threads of a warp, which take turns at its taps.
struct SlideJob {
  Image image;
  FloatRows y;
  Divisor octets;
  uint32_t pixels, taps;
  int channels;
  int lanes;
  Range counted[3];  // The cells that an average divides by.
  FloatRows filter, bias;
  Activation activation;

  SlideJob(const Window& window, const Array& x, const Array& rows)
      : image(window, x),
        y(rows),
        octets(DivideUp(rows.dims[1], kOctet)),
        pixels(rows.dims[0]),
        taps(window.taps()),
        channels(rows.dims[1]),
        lanes(std::bit_floor(std::clamp<uint32_t>(taps / 16, 1, kWarp))) {}

  Blocks blocks() const { return ThreadForEach(int64_t{pixels} * octets.value() * lanes); }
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
  const int lane = threadIdx.x % job.lanes;
  uint32_t pixel = blockIdx.x * (kBlock / job.lanes) + threadIdx.x / job.lanes;
  const int column = job.octets.Take(pixel) * kOctet;
  const int count = job.channels - column;
  const Image::Box box = job.image.BoxOf(pixel);
  const auto combine = [](float a, float b) {
    return kSlide == Slide::kMax ? Larger(a, b) : a + b;
  };
  Octet total;
  ForOctet([&](int i) { total[i] = kSlide == Slide::kMax ? -INFINITY : 0; });
  for (uint32_t tap = lane; tap < job.taps && pixel < job.pixels; tap += job.lanes) {
    int64_t offset = 0;
    if (!job.image.Locate(box, tap, offset)) continue;
    Octet cell = job.image.cells.Load(0, offset + column, count);
    if constexpr (kSlide == Slide::kFilter) {
      const Octet weights =
          job.filter.Load(column / kPanelWidth, tap * kPanelWidth + column % kPanelWidth, kOctet);
      ForOctet([&](int i) { cell[i] *= weights[i]; });
    }
    ForOctet([&](int i) { total[i] = combine(total[i], cell[i]); });
  }
  for (int distance = job.lanes / 2; distance > 0; distance /= 2) {
    ForOctet([&](int i) {
      total[i] = combine(total[i], __shfl_xor_sync(kWholeWarp, total[i], distance));
    });
  }
  if (lane != 0 || pixel >= job.pixels) return;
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

void LaunchPatches(const Window& window, const Array& x, int64_t first_pixel, const Array& patches,
                   cudaStream_t stream) {
  const int64_t groups = patches.dims[1];
  PatchJob job = {.image = Image(window, x),
                  .patches = FloatRows(patches),
                  .octets = Divisor(DivideUp(patches.dims[2], kOctet)),
                  .groups = Divisor(groups),
                  .inputs = Divisor(window.channels / groups),
                  .first_pixel = static_cast<uint32_t>(first_pixel),
                  .rows = static_cast<uint32_t>(patches.dims[0] * groups),
                  .depth = static_cast<int>(window.taps() * window.channels / groups)};
  job.patches.stride = patches.dims[2];
  Launch<Patches>(ThreadForEach(int64_t{job.rows} * job.octets.value()), job, stream);
}

void LaunchPool(const Window& window, bool average, std::span<const int64_t> counted,
                const Array& x, const Array& y, cudaStream_t stream) {
  SlideJob job(window, x, y);
  if (!average) return Launch<SlideWindow<Slide::kMax>>(job.blocks(), job, stream);
  for (size_t i = 0; i < window.axes.size(); ++i) {
    job.counted[i] = {-counted[i], window.axes[i].inputs + counted[window.axes.size() + i]};
  }
  Launch<SlideWindow<Slide::kAverage>>(job.blocks(), job, stream);
}

void LaunchDepthwise(const Window& window, const Array& x, const Array& filter,
                     const Epilogue& epilogue, const Array& y, cudaStream_t stream) {
  SlideJob job(window, x, y);
  job.filter = FloatRows(filter);
  job.bias = FloatRows(epilogue.bias);
  job.activation = epilogue.activation;
  Launch<SlideWindow<Slide::kFilter>>(job.blocks(), job, stream);
}

}  // namespace rt2::cuda
