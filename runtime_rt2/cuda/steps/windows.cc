// Convolution and pooling.
#include <algorithm>
#include <optional>

#include "runtime_rt2/cuda/libraries/dnn.h"
#include "runtime_rt2/cuda/steps/products.h"

namespace rt2::cuda {
namespace {

// Patches are gathered for as many pixels at a time as fit in this.
constexpr int64_t kPatchBytes = 256 << 20;

Window WindowOf(const Call& call, const flatbuffers::Vector<const fb::WindowAxis*>* axes) {
  Window window = ReadWindow(axes);
  window.Prepare(call.shapes);
  return window;
}

bool IsPointwise(const Window& window) {
  return std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.inputs == axis.outputs;
  });
}

BoundView PixelsOf(Context& context, const BoundView& image, DataType dtype) {
  return (image.Merged(0, 4) ? image : context.Densely(image, dtype)).AsRows();
}

BoundView Gated(Context& context, const BoundView& image, const BoundView& gate, DataType dtype) {
  const BoundView pixels = PixelsOf(context, image, dtype);
  BoundView gated = context.Scratch(dtype, image.dims);
  LaunchFinish({.after = gate, .gate = true, .rows_per_after = pixels.dims[0] / image.dims[0]},
               pixels, gated.AsRows(), context.stream());
  return gated;
}

// `filter` is [groups, outputs, taps * inputs], and `patches` is [pixels, groups, taps * inputs].
void MultiplyPatches(Context& context, const BoundView& patches, const BoundView& filter,
                     const BoundEpilogue& epilogue, const BoundView& y) {
  Multiply(context, {patches.Permuted({1, 0, 2}), filter.Permuted({0, 2, 1}), filter.dtype, true},
           epilogue, y);
}

void ConvolveByPatches(Context& context, const Window& window, const BoundView& x, BoundView filter,
                       const BoundEpilogue& epilogue, const BoundView& y) {
  filter.dims[2] = filter.strides[1];  // With its zeros, it suits the fastest kernels.
  const int64_t groups = filter.dims[0];
  const int64_t pixels = y.dims[0];
  const int64_t pixel_bytes = groups * filter.strides[1] * filter.element_size();
  const int64_t most = std::clamp<int64_t>(kPatchBytes / pixel_bytes, 1, pixels);
  const BoundView room =
      context.ScratchWithAlignedRows(filter.dtype, {most, groups, filter.dims[2]});
  for (int64_t first = 0; first < pixels; first += most) {
    const int64_t count = std::min(most, pixels - first);
    const BoundView patches = room.Sliced(0, 0, count);
    LaunchPatches(window, x, first, patches, context.stream());
    BoundEpilogue part = epilogue;
    part.addend = epilogue.addend.Sliced(0, first, count);
    part.after = epilogue.after.Sliced(0, first, count);
    MultiplyPatches(context, patches, filter, part, y.Sliced(0, first, count));
  }
}

bool ConvolveByLibrary(Context& context, const Window& window, const BoundView& x,
                       const BoundView& filter, const BoundEpilogue& epilogue, const BoundView& y) {
  if (!Dnn::Takes(window, filter)) return false;
  const BoundView image = context.Densely(x, filter.dtype);
  return SumAndFinish(context, {filter.dtype, false, false}, epilogue, y,
                      [&](const BoundView& target, const Fused& fused) {
                        return context.dnn().Convolve(context, window, image, filter, target,
                                                      fused);
                      });
}

}  // namespace

void QueueConv(const Call& call) {
  using Step = contract::Conv;
  const fb::Conv& op = *call.dense().op_as_Conv();
  Context& context = call.context;
  const DataType dtype = TypeOf(call.step.precision());
  const Window window = WindowOf(call, op.window());
  const BoundEpilogue epilogue = EpilogueOf(call, op.epilogue());
  const BoundView y = call[Step::kY].AsRows();
  const int64_t groups = call[Step::kW].dims[0];
  const BoundView filter = Unpacked(context, call[Step::kW], dtype);
  BoundView x = context.OnGpu(call[Step::kX]);
  if (call[Step::kGate]) x = Gated(context, x, context.OnGpu(call[Step::kGate]), dtype);
  if (IsPointwise(window)) {
    MultiplyPatches(context, PixelsOf(context, x, dtype).Split(1, groups), filter, epilogue, y);
  } else if (!ConvolveByLibrary(context, window, x, filter, epilogue, y)) {
    ConvolveByPatches(context, window, x, filter, epilogue, y);
  }
}

void QueueDepthwiseConv(const Call& call) {
  using Step = contract::DepthwiseConv;
  const fb::DepthwiseConv& op = *call.dense().op_as_DepthwiseConv();
  Context& context = call.context;
  const Window window = WindowOf(call, op.window());
  const BoundView& y = call[Step::kY];
  const int64_t channels = y.dims.back();
  BoundView x = context.OnGpu(call[Step::kX]);
  if (call[Step::kExpansion]) {
    const DataType dtype = TypeOf(call.step.precision());
    const BoundView pixels = PixelsOf(context, x, dtype);
    x = context.Scratch(dtype, {x.dims[0], x.dims[1], x.dims[2], x.dims[3], channels});
    MultiplyPatches(context, pixels.Split(1, 1), Unpacked(context, call[Step::kExpansion], dtype),
                    {.bias = call[Step::kExpansionBias],
                     .activation = ReadActivation(op.expansion_activation())},
                    x.AsRows());
  }
  LaunchDepthwise(window, x, FloatPanels(context, call[Step::kW]),
                  {.bias = context.OnGpu(call[Step::kBias]).AsRows(),
                   .activation = ReadActivation(op.activation())},
                  y.AsRows(), context.stream());
  if (const BoundView& row_means = call[Step::kRowMeans]) {
    constexpr uint32_t kWidthAxis = 1U << 3U;
    LaunchReduce({fb::ReduceOp::Mean, kWidthAxis}, y, row_means,
                 context.ScratchBytes(kReduceScratchBytes), context.stream());
  }
}

void QueuePool(const Call& call) {
  using Step = contract::Pool;
  const fb::Pool& op = *call.dense().op_as_Pool();
  LaunchPool(WindowOf(call, op.window()), op.average(), call.shapes[Step::kCountedPads],
             call.context.OnGpu(call[Step::kX]), call[Step::kY].AsRows(), call.context.stream());
}

}  // namespace rt2::cuda
