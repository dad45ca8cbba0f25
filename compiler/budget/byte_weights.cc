#include "compiler/budget/byte_weights.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <ranges>
#include <utility>

#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace ge {
namespace {

constexpr float kLargestCode = 127;
// Added to a small float, it leaves the nearest whole number in the lowest bits.
constexpr float kRounder = 0x1.8p23F;
constexpr int64_t kWeightsOfATask = 1 << 16;
// The least that a task takes of a matrix whose outputs are columns: whole cache lines of codes.
constexpr int64_t kColumnsOfATask = 256;

// Calls visit(begin, end) for ranges of outputs. No sum is divided, so threads change no result.
template <class Visitor>
void ForRangesOfOutputs(const ConstantProduct& product, const Visitor& visit) {
  static const int kThreads = rt2::AvailableCpus();
  const int64_t grain = std::max<int64_t>(kWeightsOfATask / product.depth,
                                          product.outputs_first ? 1 : kColumnsOfATask);
  rt2::ThreadPool(kThreads).ParallelRanges(
      product.outputs, grain, [&](int64_t begin, int64_t end, int) { visit(begin, end); });
}

// Weights in a mapped model file need not be aligned.
float At(const std::byte* floats, int64_t index) {
  float number = 0;
  std::memcpy(&number, floats + (index * sizeof(float)), sizeof(float));
  return number;
}

// Sizes have the order of their bits, which unlike floats the compiler compares by vectors.
int32_t SizeBits(float x) { return std::bit_cast<int32_t>(x) & INT32_MAX; }

// A channel of zeros still needs a scale, by which its bias can be divided.
float ScaleFor(int32_t largest_bits) {
  const float scale = std::bit_cast<float>(largest_bits) / kLargestCode;
  return scale < std::numeric_limits<float>::min() ? 1e-3F : scale;
}

int8_t Nearest(float x) { return static_cast<int8_t>(std::bit_cast<int32_t>(x + kRounder)); }

// A number for each channel of the input, repeated for each of its taps.
std::vector<float> ByTap(const ConstantProduct& product, std::span<const float> by_channel) {
  std::vector<float> numbers;
  for (const float number : by_channel) numbers.insert(numbers.end(), product.taps, number);
  return numbers;
}

// Neighbouring pixels are much alike, so the errors of one channel's taps should cancel. Those
// that are nearest to a tie are rounded the other way until they do.
void BalanceTaps(std::span<const float> exact, int8_t* codes) {
  float excess = 0;
  for (size_t t = 0; t < exact.size(); ++t) excess += codes[t] - exact[t];
  const int sign = excess > 0 ? 1 : -1;
  for (size_t flips = 0; flips < exact.size() && excess * sign > 0.5F; ++flips) {
    const auto error = [&](size_t t) { return (codes[t] - exact[t]) * sign; };
    int8_t& code = codes[std::ranges::max(std::views::iota(size_t{0}, exact.size()), {}, error)];
    code = static_cast<int8_t>(std::clamp(code - sign, -INT8_MAX, INT8_MAX));
    excess -= sign;
  }
}

// Returns the scale. `exact` is work memory as long as the row.
float RoundRow(const std::byte* row, const float* factors, int64_t taps, std::span<float> exact,
               int8_t* __restrict codes) {
  int32_t largest = 0;
  for (size_t k = 0; k < exact.size(); ++k) {
    exact[k] = At(row, k) * factors[k];
    largest = std::max(largest, SizeBits(exact[k]));
  }
  const float scale = ScaleFor(largest);
  const float inverse = 1 / scale;
  for (size_t k = 0; k < exact.size(); ++k) codes[k] = Nearest(exact[k] *= inverse);
  for (size_t k = 0; taps > 1 && k < exact.size(); k += taps)
    BalanceTaps(exact.subspan(k, taps), codes + k);
  return scale;
}

void RoundColumns(const std::byte* weights, int64_t stride, std::span<const float> factors,
                  std::span<float> scales, int8_t* __restrict codes) {
  const auto count = std::ssize(scales);
  std::vector<int32_t> largest(count);
  int32_t* __restrict most = largest.data();
  for (int64_t k = 0; k < std::ssize(factors); ++k) {
    const float factor = factors[k];
    for (int64_t n = 0; n < count; ++n)
      most[n] = std::max(most[n], SizeBits(At(weights, (k * stride) + n) * factor));
  }
  std::vector<float> inverses(count);
  for (int64_t n = 0; n < count; ++n) inverses[n] = 1 / (scales[n] = ScaleFor(most[n]));
  const float* inverse = inverses.data();
  for (int64_t k = 0; k < std::ssize(factors); ++k) {
    const float factor = factors[k];
    for (int64_t n = 0; n < count; ++n)
      codes[(k * stride) + n] = Nearest(At(weights, (k * stride) + n) * factor * inverse[n]);
  }
}

ByteWeights RoundToBytes(const ConstantProduct& product, std::span<const float> gains) {
  std::vector<float> factors(product.channels(), 1);
  for (size_t c = 0; c < gains.size(); ++c) factors[c] /= gains[c];
  factors = ByTap(product, factors);

  const std::byte* weights = product.weights.bytes().data();
  const size_t count = product.weights.count();
  const std::shared_ptr<std::byte> memory = rt2::SharedHostMemory(count);
  auto* codes = reinterpret_cast<int8_t*>(memory.get());
  std::vector<float> scales(product.outputs);
  ForRangesOfOutputs(product, [&](int64_t begin, int64_t end) {
    if (!product.outputs_first) {
      return RoundColumns(weights + (begin * sizeof(float)), product.outputs, factors,
                          std::span(scales).subspan(begin, end - begin), codes + begin);
    }
    std::vector<float> exact(product.depth);
    for (int64_t n = begin; n < end; ++n) {
      scales[n] = RoundRow(weights + (n * product.depth * sizeof(float)),
                           &factors[product.FirstChannelOf(n) * product.taps], product.taps, exact,
                           codes + (n * product.depth));
    }
  });
  rt2::MappedFile::Release(product.weights.bytes());
  return {Tensor(DataType::kInt8, product.weights.shape(), {memory.get(), count}, memory),
          std::move(scales)};
}

}  // namespace

const ByteWeights& WeightRounder::Round(const ConstantProduct& product,
                                        std::span<const float> gains) {
  rt2::ThrowIfInterrupted();
  Rounded& known = rounded_[product.node->id()];
  if (known.weights.scales.empty() || !std::ranges::equal(known.gains, gains))
    known = {{gains.begin(), gains.end()}, RoundToBytes(product, gains)};
  return known.weights;
}

std::vector<float> BiasCorrection(const ConstantProduct& product, const ByteWeights& weights,
                                  std::span<const float> means,
                                  std::span<const float> rounded_means) {
  const std::vector<float> before = ByTap(product, means);
  const std::vector<float> after = ByTap(product, rounded_means);
  const std::byte* floats = product.weights.bytes().data();
  const auto* codes = reinterpret_cast<const int8_t*>(weights.codes.bytes().data());
  std::vector<double> sums(product.outputs);
  const auto add = [&](int64_t n, int64_t index, int64_t tap) {
    sums[n] += (double{At(floats, index)} * before[tap]) -
               (double{weights.scales[n]} * codes[index] * after[tap]);
  };
  ForRangesOfOutputs(product, [&](int64_t begin, int64_t end) {
    if (product.outputs_first) {
      for (int64_t n = begin; n < end; ++n) {
        const int64_t first = product.FirstChannelOf(n) * product.taps;
        for (int64_t k = 0; k < product.depth; ++k) add(n, (n * product.depth) + k, first + k);
      }
    } else {
      for (int64_t k = 0; k < product.depth; ++k) {
        for (int64_t n = begin; n < end; ++n) add(n, (k * product.outputs) + n, k);
      }
    }
  });
  rt2::MappedFile::Release(product.weights.bytes());
  return {sums.begin(), sums.end()};
}

}  // namespace ge
