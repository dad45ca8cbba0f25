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

Array PixelsOf(Context& context, const Array& image, DataType dtype) {
  return (image.Merged(0, 4) ? image : context.Densely(image, dtype)).AsRows();
}

Array Gated(Context& context, const Array& image, const Array& gate, DataType dtype) {
  const Array pixels = PixelsOf(context, image, dtype);
  Array gated = context.Scratch(dtype, image.dims);
  LaunchFinish({.after = gate, .gate = true, .rows_per_after = pixels.dims[0] / image.dims[0]},
               pixels, gated.AsRows(), context.stream());
  return gated;
}

// `filter` is [groups, outputs, taps * inputs], and `patches` is [pixels, groups, taps * inputs].
void MultiplyPatches(Context& context, const Array& patches, const Array& filter,
                     const Epilogue& epilogue, const Array& y) {
  Multiply(context, {patches.Permuted({1, 0, 2}), filter.Permuted({0, 2, 1}), filter.dtype, true},
           epilogue, y);
}

void ConvolveByPatches(Context& context, const Window& window, const Array& x, Array filter,
                       const Epilogue& epilogue, const Array& y) {
  filter.dims[2] = filter.strides[1];  // With its zeros, it suits the fastest kernels.
  const int64_t groups = filter.dims[0];
  const int64_t pixels = y.dims[0];
  const int64_t pixel_bytes = groups * filter.strides[1] * filter.element_size();
  const int64_t most = std::clamp<int64_t>(kPatchBytes / pixel_bytes, 1, pixels);
  const Array room = context.ScratchWithAlignedRows(filter.dtype, {most, groups, filter.dims[2]});
  for (int64_t first = 0; first < pixels; first += most) {
    const int64_t count = std::min(most, pixels - first);
    const Array patches = room.Sliced(0, 0, count);
    LaunchPatches(window, x, first, patches, context.stream());
    Epilogue part = epilogue;
    part.addend = epilogue.addend.Sliced(0, first, count);
    part.after = epilogue.after.Sliced(0, first, count);
    MultiplyPatches(context, patches, filter, part, y.Sliced(0, first, count));
  }
}

bool ConvolveByLibrary(Context& context, const Window& window, const Array& x, const Array& filter,
                       const Epilogue& epilogue, const Array& y) {
  if (!Dnn::Takes(window, filter)) return false;
  const Array image = context.Densely(x, filter.dtype);
  return SumAndFinish(context, {filter.dtype, false, false}, epilogue, y,
                      [&](const Array& target, const Fused& fused) {
                        return context.dnn().Convolve(context, window, image, filter, target,
                                                      fused);
                      });
}

}  // namespace

void QueueConv(const Call& call) {
  const fb::Conv& op = *call.dense().op_as_Conv();
  Context& context = call.context;
  const DataType dtype = TypeOf(call.step.precision());
  const Window window = WindowOf(call, op.window());
  const Epilogue epilogue = EpilogueOf(call, op.epilogue());
  const Array y = call.outputs[0].AsRows();
  const int64_t groups = call.inputs[1].dims[0];
  const Array filter = Unpacked(context, call.inputs[1], dtype);
  Array x = context.OnGpu(call.inputs[0]);
  if (call.inputs[5]) x = Gated(context, x, context.OnGpu(call.inputs[5]), dtype);
  if (IsPointwise(window)) {
    MultiplyPatches(context, PixelsOf(context, x, dtype).Split(1, groups), filter, epilogue, y);
  } else if (!ConvolveByLibrary(context, window, x, filter, epilogue, y)) {
    ConvolveByPatches(context, window, x, filter, epilogue, y);
  }
}

void QueueDepthwiseConv(const Call& call) {
  const fb::DepthwiseConv& op = *call.dense().op_as_DepthwiseConv();
  Context& context = call.context;
  const Window window = WindowOf(call, op.window());
  const Array& y = call.outputs[0];
  const int64_t channels = y.dims.back();
  Array x = context.OnGpu(call.inputs[0]);
  if (call.inputs[3]) {
    const DataType dtype = TypeOf(call.step.precision());
    const Array pixels = PixelsOf(context, x, dtype);
    x = context.Scratch(dtype, {x.dims[0], x.dims[1], x.dims[2], x.dims[3], channels});
    MultiplyPatches(
        context, pixels.Split(1, 1), Unpacked(context, call.inputs[3], dtype),
        {.bias = call.inputs[4], .activation = ReadActivation(op.expansion_activation())},
        x.AsRows());
  }
  LaunchDepthwise(window, x, *context.OnGpu(StoredPanels(call.inputs[1])).Merged(0, 2),
                  {.bias = context.OnGpu(call.inputs[2]).AsRows(),
                   .activation = ReadActivation(op.activation())},
                  y.AsRows(), context.stream());
  if (const Array& row_means = call.outputs[1]) {
    constexpr uint32_t kWidthAxis = 1U << 3U;
    LaunchReduce({fb::ReduceOp::Mean, kWidthAxis}, y, row_means,
                 context.ScratchBytes(kReduceScratchBytes), context.stream());
  }
}

void QueuePool(const Call& call) {
  const fb::Pool& op = *call.dense().op_as_Pool();
  LaunchPool(WindowOf(call, op.window()), op.average(), call.shapes.arguments.subspan(3),
             call.context.OnGpu(call.inputs[0]), call.outputs[0].AsRows(), call.context.stream());
}

}  // namespace rt2::cuda
