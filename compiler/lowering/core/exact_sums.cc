#include "compiler/lowering/core/exact_sums.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/fused_ops.h"
#include "runtime_rt2/cpu/gemm/small_integers.h"
#include "runtime_rt2/encodings/panels.h"

namespace ge {
namespace {

bool AreZeros(std::span<const float> weights) {
  return std::ranges::all_of(weights, [](float weight) { return weight == 0; });
}

constexpr int64_t kTaps = 9;
constexpr int64_t kFewChannels = 4;

// Whether one filter that is not all zeros passes a test, in a layer that Winograd might take.
// Handmade filters may lie among trained ones. What passes, each of its beginnings must pass too.
bool HasFilter(const Tensor& weights, bool (*passes)(std::span<const float>)) {
  const Ints& shape = weights.shape();
  if (weights.dtype() != DataType::kFloat || shape.size() < 4 || shape[1] < rt2::kPanelWidth ||
      shape.end()[-2] * shape.back() != kTaps || weights.count() == 0)
    return false;
  // The planes of a 3-D filter count as channels: see FlattenVolumes.
  const int64_t inputs = weights.count() / shape[0] / kTaps;
  std::vector<float> filter;  // A copy, since weights in a file need not be aligned.
  for (int64_t index = 0; index < shape[0]; ++index) {
    const auto passes_over = [&](int64_t channels) {
      filter.resize(channels * kTaps);
      std::memcpy(filter.data(), &weights.bytes()[index * inputs * kTaps * sizeof(float)],
                  filter.size() * sizeof(float));
      return passes(filter);
    };
    // The first few channels rule out nearly all trained filters.
    if (passes_over(kFewChannels + 1) && passes_over(inputs) && !AreZeros(filter)) return true;
  }
  return false;
}

bool IsFilterOfSmallIntegers(std::span<const float> filter) {
  constexpr int kMaxBits = 12;  // One trained filter spans fewer bits than its layer.
  return rt2::AreSmallIntegers(filter, kMaxBits);
}

// Winograd's guard measures all channels, which says little of the few that such a filter sums.
bool ReadsFewChannels(std::span<const float> filter) {
  int64_t read = 0;
  for (size_t first = 0; first < filter.size(); first += kTaps)
    read += AreZeros(filter.subspan(first, kTaps)) ? 0 : 1;
  return read <= kFewChannels;
}

}  // namespace

bool HoldsSmallIntegers(const Tensor& weights) {
  if (HasFilter(weights, IsFilterOfSmallIntegers)) return true;
  const int64_t count = std::min<int64_t>(weights.count(), rt2::kWeightSample);
  const auto bytes = weights.bytes().first(count * SizeOf(weights.dtype()));
  const std::vector<double> sample = Tensor(weights.dtype(), {count}, bytes, nullptr).ToFloats();
  return rt2::AreSmallIntegers(std::vector<float>(sample.begin(), sample.end()));
}

bool IsMadeOfSmallIntegers(const Value& constant) {
  return std::ranges::all_of(ConstantRecipe(constant.producer()), [](const Node* part) {
    const Tensor* tensor = part->output()->constant();
    return tensor == nullptr || !IsFloat(tensor->dtype()) || HoldsSmallIntegers(*tensor);
  });
}

bool NeedsDirectSums(const Node& conv) {
  if (conv.FindAttr(kDirectSums) != nullptr) return true;
  const Value& weights = *conv.input(kWeights);
  if (!IsConstant(weights)) return false;
  return IsMadeOfSmallIntegers(weights) ||
         std::ranges::any_of(ConstantRecipe(weights.producer()), [](const Node* part) {
           const Tensor* tensor = part->output()->constant();
           return tensor != nullptr && HasFilter(*tensor, ReadsFewChannels);
         });
}

}  // namespace ge
