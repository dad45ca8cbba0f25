// The inner loops of the dense steps, which are built once for each vector target. They run on
// one thread over data that fits a cache, and neither allocate nor check; blocking, threads and
// padding belong to their callers.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <numbers>

#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/cpu/dense/matrix.h"
#include "runtime_rt2/cpu/dense/panels.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// What is done to sums while they are still in registers. Each part may be absent.
struct Finish {
  const float* bias = nullptr;
  ConstRows addend;                   // May be the output itself.
  const Activation* clamp = nullptr;  // Of kind kClamp.

  Finish At(int64_t row, int64_t column) const {
    return {bias == nullptr ? nullptr : bias + column, addend.At(row, column), clamp};
  }
};

// What the "floats" of a product hold. A pair is two neighbours along the depth.
enum class Numbers : uint8_t {
  kFloat32,
  // Those of y and the addend are int32. There is no bias and no clamp.
  kInt16Pairs,
  // Only b has pairs, and so half as many rows as the depth.
  kBfloat16Weights,
  // It needs HasBfloat16Dots().
  kBfloat16Pairs,
};

// y = finish(a b)
struct ProductBlock {
  ConstRows a;
  Panels b;
  Rows y;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  Finish finish;
  // The weights that the caller needs next, which are fetched during the last columns.
  Panels upcoming;
  Numbers numbers = Numbers::kFloat32;
  // For kBfloat16Weights, if the rows are many: room for tile_columns of b as floats.
  float* widened = nullptr;
};

struct ProductKernels {
  int64_t tile_rows;
  int64_t tile_columns;  // A multiple of kPanelWidth.
  void (*multiply)(const ProductBlock& block);
  // Rounds to kBfloat16Pairs, with the same need. Rows are padded with zeros to whole vectors.
  void (*narrow)(ConstRows x, int64_t rows, int64_t columns, Rows pairs);
};

// What an online softmax carries from one part of a row to the next.
struct RunningSoftmax {
  float largest = -std::numeric_limits<float>::infinity();
  float sum = 0;    // Of exp(score - largest). It is 0 while every score is -infinity.
  float carry = 0;  // What the latest part has multiplied the earlier parts' weights by.
};

// y = softmax((keep ? scale * x : fill) + bias). y may be x.
struct SoftmaxRow {
  const float* x = nullptr;
  float* y = nullptr;
  int64_t size = 0;
  float scale = 1;
  const float* bias = nullptr;
  const uint8_t* keep = nullptr;
  float fill = 0;
  bool guard_nan = false;
  // If given, x is the next part of a longer row, and y is weighed against all parts so far.
  RunningSoftmax* running = nullptr;
};

struct Normalization {
  const float* scale = nullptr;
  const float* shift = nullptr;
  float epsilon = 0;
  bool center = false;
};

struct RowKernels {
  void (*copy)(ConstRows x, int64_t rows, int64_t columns, Rows y);
  // y = x * factors, or y = x + terms. y may be x.
  void (*multiply)(ConstRows x, ConstRows factors, int64_t rows, int64_t columns, Rows y);
  void (*add)(ConstRows x, ConstRows terms, int64_t rows, int64_t columns, Rows y);
  void (*scale)(float factor, int64_t size, float* y);
  void (*softmax)(const SoftmaxRow& row);
  void (*normalize)(const Normalization& how, const float* x, int64_t size, float* y);
  void (*rotate)(const float* x, const float* cos, const float* sin, int64_t size, float* y);
};

struct ActivationKernels {
  void (*activate)(const Activation& activation, int64_t rows, int64_t columns, Rows y);
};

// One row of output pixels for one panel of channels. Input pixels are kPanelWidth floats apart,
// padding included, and kDepthwiseOverrun more output pixels than `width` may be computed.
struct DepthwiseRow {
  const float* const* input_rows = nullptr;  // One for each row of the filter.
  const float* filter = nullptr;
  int64_t filter_height = 0;
  int64_t filter_width = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t width = 0;
  Finish finish;  // With a bias, and no addend.
  Rows y;
};
inline constexpr int64_t kDepthwiseOverrun = 7;

// The cells of one window that lie inside the image.
template <class T>
struct PoolBox {
  const T* first = nullptr;
  int64_t counts[3] = {};
  int64_t steps[3] = {};
  int64_t channels = 0;
  T divisor = 1;
};

struct WindowKernels {
  void (*depthwise)(const DepthwiseRow& row);
  void (*max_pool)(const PoolBox<float>& box, float* y);
  void (*average_pool)(const PoolBox<float>& box, float* y);
};

// Winograd's F(4x4, 3x3): a patch of 6x6 pixels gives a tile of 4x4, through 36 products.
inline constexpr int kWinogradTile = 4;
inline constexpr int kWinogradPatch = 6;
inline constexpr int kWinogradPoints = kWinogradPatch * kWinogradPatch;

inline constexpr int kWinogradRows = 4;

// The transforms use the points 0, +-sqrt(1/2), +-sqrt(2) and infinity, which round several times
// less than the usual 1 and 2.
inline constexpr float kWinogradFar = std::numbers::sqrt2_v<float>;
inline constexpr float kWinogradNear = kWinogradFar / 2;

// result = taps[0] + point * taps[1] + point^2 * taps[2]
struct FilterPolynomial {
  std::array<Panels, 3> taps;
  float point = 0;
  Rows result;  // A row for each panel.
};

// The part of a tile that lies inside the image. Strides of y and the addend are a pixel's.
struct WinogradOutput {
  ConstRows sums;  // One row for each point.
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t image_width = 0;
  Finish finish;
  Rows y;
};

// All channel counts are multiples of kPanelWidth.
struct WinogradKernels {
  // The sum of the squares of each pixel's channels. Only a pixel of zeros gives 0.
  void (*measure)(ConstRows pixels, int64_t count, int64_t channels, float* energies);
  // Writes one row for each point.
  void (*transform_input)(const float* const* patch, int64_t channels, Rows points);
  void (*transform_filter)(const FilterPolynomial& filter, int64_t depth, int64_t columns);
  // The same, and the product of the first kWinogradRows rows of `block` with the result, which
  // hides the wait for the filter.
  void (*transform_and_multiply)(const FilterPolynomial& filter, const ProductBlock& block);
  // False if a sum is not finite.
  bool (*transform_output)(const WinogradOutput& tile);
};

RT2_DECLARE_PER_TARGET(ProductKernels, kProductKernels)
RT2_DECLARE_PER_TARGET(RowKernels, kRowKernels)
RT2_DECLARE_PER_TARGET(ActivationKernels, kActivationKernels)
RT2_DECLARE_PER_TARGET(WindowKernels, kWindowKernels)
RT2_DECLARE_PER_TARGET(WinogradKernels, kWinogradKernels)

}  // namespace rt2
