// Group and instance norms of images that lie channels last. The moments of each channel are taken
// in chunks of pixels and joined in float64, so they depend on no number of threads.
#include "runtime_rt2/cpu/dense/group_norm.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// A chunk is read twice, so it should fit the L1 cache. One with fewer pixels would leave too many
// moments to join.
constexpr int64_t kChunkFloats = 8 * 1024;
constexpr int64_t kFewestChunkPixels = 64;
// A sum of more would lose digits.
constexpr int64_t kMostChunkPixels = 512;

class GroupNorm final : public Kernel {
  using Step = contract::GroupNorm;

 public:
  explicit GroupNorm(const fb::GroupNorm& op)
      : groups_(op.groups()),
        epsilon_(op.epsilon()),
        activation_(ReadActivation(op.activation())) {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    x_stride_ = RowLayoutOf(x).stride;
    y_stride_ = RowLayoutOf(shapes[Step::kY]).stride;
    images_ = x.ElementCount() > 0 ? x.dims[0] : 0;
    pixels_ = x.dims[1];
    channels_ = x.dims[2];
    if (images_ == 0) return 0;
    chunk_pixels_ = std::clamp(kChunkFloats / channels_, kFewestChunkPixels, kMostChunkPixels);
    chunks_ = DivideUp(pixels_, chunk_pixels_);
    ScratchPlan scratch;
    chunk_means_ = scratch.Add<float>(ScratchSize({images_, chunks_, channels_}));
    chunk_squares_ = scratch.Add<float>(ScratchSize({images_, chunks_, channels_}));
    means_ = scratch.Add<float>(images_ * channels_);
    factors_ = scratch.Add<float>(images_ * channels_);
    return scratch.bytes();
  }

  // All threads work in the caller's scratch memory.
  void Run(const StepData& data) override {
    if (images_ == 0) return;
    const GroupNormKernels& kernels = RT2_DISPATCH(kGroupNormKernels);
    const ConstRows x = {data.input<float>(Step::kX), x_stride_};
    const Rows y = {data.output<float>(Step::kY), y_stride_};
    const int64_t chunk_floats = std::min(pixels_, chunk_pixels_) * channels_;
    ForEach(data, images_ * chunks_, chunk_floats, [&](int64_t chunk) {
      const Range pixels = PixelsOf(chunk);
      kernels.measure(x.At(pixels.begin, 0), pixels.size(), channels_,
                      chunk_means_.In(data.scratch) + chunk * channels_,
                      chunk_squares_.In(data.scratch) + chunk * channels_);
    });
    ForEach(data, images_ * groups_, chunks_ * channels_ / groups_,
            [&](int64_t group) { JoinMoments(data, group / groups_, group % groups_); });
    ForEach(data, images_ * chunks_, chunk_floats, [&](int64_t chunk) {
      const Range pixels = PixelsOf(chunk);
      const int64_t first = chunk / chunks_ * channels_;
      const ColumnNormalization how = {means_.In(data.scratch) + first,
                                       factors_.In(data.scratch) + first,
                                       data.input<float>(Step::kShift)};
      const Rows to = y.At(pixels.begin, 0);
      kernels.normalize(how, x.At(pixels.begin, 0), pixels.size(), channels_, to);
      RT2_DISPATCH(kActivationKernels).activate(activation_, pixels.size(), channels_, to);
    });
  }

  std::string_view name() const override { return "GroupNorm"; }

 private:
  // Each call of `body` reads so many floats.
  template <class Body>
  static void ForEach(const StepData& data, int64_t count, int64_t floats, const Body& body) {
    data.pool.ParallelRanges(count, DivideUp(kChunkFloats, floats),
                             [&](int64_t begin, int64_t end, int /*worker*/) {
                               for (int64_t index = begin; index < end; ++index) {
                                 ThrowIfInterrupted();
                                 body(index);
                               }
                             });
  }

  // Chunks and pixels are counted through all images.
  Range PixelsOf(int64_t chunk) const {
    const int64_t first = chunk / chunks_ * pixels_;
    const int64_t within = chunk % chunks_ * chunk_pixels_;
    return {first + within, first + std::min(pixels_, within + chunk_pixels_)};
  }

  void JoinMoments(const StepData& data, int64_t image, int64_t group) const {
    const int64_t width = channels_ / groups_;
    const float* means = chunk_means_.In(data.scratch);
    const float* squares = chunk_squares_.In(data.scratch);
    // Other cores wrote them, and would each be waited for in turn.
    for (int64_t chunk = image * chunks_; chunk < (image + 1) * chunks_; ++chunk) {
      __builtin_prefetch(means + chunk * channels_ + group * width);
      __builtin_prefetch(squares + chunk * channels_ + group * width);
    }
    // Distances from one of the means keep their digits, however far from 0 that is.
    const double origin = means[image * chunks_ * channels_ + group * width];
    double sum = 0;
    double sum_of_squares = 0;
    for (int64_t chunk = image * chunks_; chunk < (image + 1) * chunks_; ++chunk) {
      const auto pixels = static_cast<double>(PixelsOf(chunk).size());
      const int64_t first = chunk * channels_ + group * width;
      for (int64_t i = first; i < first + width; ++i) {
        const double distance = means[i] - origin;
        sum += pixels * distance;
        sum_of_squares += squares[i] + pixels * distance * distance;
      }
    }
    const double count = 1.0 * pixels_ * width;
    const double mean = sum / count;
    const double factor = 1 / std::sqrt(sum_of_squares / count - mean * mean + epsilon_);
    for (int64_t channel = group * width; channel < (group + 1) * width; ++channel) {
      means_.In(data.scratch)[image * channels_ + channel] = static_cast<float>(origin + mean);
      factors_.In(data.scratch)[image * channels_ + channel] =
          static_cast<float>(factor * data.input<float>(Step::kScale)[channel]);
    }
  }

  int64_t groups_;
  float epsilon_;
  Activation activation_;
  int64_t x_stride_ = 0;
  int64_t y_stride_ = 0;
  int64_t images_ = 0;  // 0 if x is empty.
  int64_t pixels_ = 0;
  int64_t channels_ = 0;
  int64_t chunk_pixels_ = 0;
  int64_t chunks_ = 0;  // Of one image.
  ScratchPart<float> chunk_means_;
  ScratchPart<float> chunk_squares_;
  ScratchPart<float> means_;  // These two are for each image and channel.
  ScratchPart<float> factors_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::GroupNorm& op) {
  return std::make_unique<GroupNorm>(op);
}

}  // namespace rt2
