// Quantised depthwise convolution. It is no GEMM, since each output reads one channel, but it
// shares im2col and the epilogue with them.
#include "runtime_rt2/cpu/dense/quantized_depthwise.h"

#include <algorithm>
#include <memory>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/step_epilogue.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/gemm/im2col.h"
#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// Enough to share the setting up of a strip, and few enough for their accumulators to stay in L1.
constexpr int64_t kBlockPixels = 56;
// A multiply-add with its share of im2col takes as long as so many of a GEMM.
constexpr double kTapWork = 8;

class QuantizedDepthwiseConv final : public Kernel {
  using Step = contract::QuantizedConv;

 public:
  QuantizedDepthwiseConv(const Window& window, const Epilogue& epilogue)
      : window_(window), epilogue_(epilogue) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_.Prepare(shapes);
    PrepareEpilogue(shapes, epilogue_);
    const int64_t pixels = window_.output_pixels();
    const double affordable = kTapWork * flops() / 2 / kTaskWork;
    const auto workers = static_cast<int64_t>(std::clamp<double>(affordable, 1, shapes.threads));
    blocks_ = std::min(pixels, RoundUp(DivideUp(pixels, kBlockPixels), workers));
    grain_ = workers > 1 ? 1 : blocks_;
    patch_stride_ = SpacedStride(window_.taps() * window_.channels);
    ScratchPlan scratch;
    // The last strip is read whole.
    patches_ = scratch.Add<std::byte>(ScratchSize({std::min(pixels, kBlockPixels), patch_stride_}) +
                                      kQuantizedStrip);
    filter_ = scratch.Add<int8_t>(ScratchSize({window_.taps(), kQuantizedStrip}));
    accumulators_ = scratch.Add<std::byte>(kBlockPixels * kQuantizedStripStride);
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    BindEpilogue(data, epilogue_);
    data.pool.ParallelRanges(blocks_, grain_, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t block = begin; block < end; ++block) {
        ThrowIfInterrupted();
        Convolve(data, PartOf(window_.output_pixels(), blocks_, block), worker);
      }
    });
  }

  std::string_view name() const override { return "QuantizedDepthwiseConv"; }
  double flops() const override {
    return 2.0 * window_.output_pixels() * window_.taps() * window_.channels;
  }

 private:
  void Convolve(const StepData& data, Range pixels, int worker) const {
    const int64_t channels = window_.channels;
    const ImageGroup image = {data.input<std::byte>(Step::kX), 1, channels,
                              std::byte{epilogue_.dequantization->x_zero}};
    const AnyRows patches = {patches_.For(data, worker), patch_stride_};
    const RowsOf<int8_t> filter = {filter_.For(data, worker), kQuantizedStrip};
    const AnyRows accumulators = {accumulators_.For(data, worker), kQuantizedStripStride};
    Im2col(window_, image, pixels, {0, window_.taps() * channels}, patches);
    for (int64_t first = 0; first < channels; first += kQuantizedStrip) {
      const Range strip = {first, std::min(first + kQuantizedStrip, channels)};
      const EpilogueStrip epilogue(epilogue_, strip);
      CopyRows({data.input<std::byte>(Step::kW) + first, channels}, window_.taps(), strip.size(),
               filter);
      RT2_DISPATCH(kByteKernels)
          .depthwise({.x = patches.At(0, first),
                      .tap_stride = channels,
                      .filter = filter.data,
                      .taps = window_.taps(),
                      .w_zero = epilogue.zero_points(),
                      .fused = epilogue.Fused(pixels.begin),
                      .c = accumulators,
                      .rows = pixels.size(),
                      .columns = strip.size()});
      epilogue.Finish(accumulators, pixels);
    }
  }

  Window window_;
  Epilogue epilogue_;
  int64_t blocks_ = 0;
  int64_t grain_ = 0;
  int64_t patch_stride_ = 0;
  ScratchPart<std::byte> patches_;
  ScratchPart<int8_t> filter_;
  ScratchPart<std::byte> accumulators_;
};

}  // namespace

std::unique_ptr<Kernel> MakeQuantizedDepthwiseConv(const Window& window, const Epilogue& epilogue) {
  return std::make_unique<QuantizedDepthwiseConv>(window, epilogue);
}

}  // namespace rt2
