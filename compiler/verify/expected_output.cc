#include "compiler/verify/expected_output.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;

// By how much a change may exceed those that the few runs with other rounding happened to show.
constexpr double kRoundingMargin = 3;

// Masks are filled with values that lie far above all others. One or two small elements may be
// chance, so they count as "all others" only below values that are all alike.
void DropFills(std::vector<double>& sorted) {
  constexpr double kMinFill = 16;
  constexpr double kGap = 32;
  for (size_t i = sorted.size(); i-- > 1;) {
    const bool gap = sorted[i] >= kMinFill && sorted[i] >= kGap * sorted[i - 1];
    if (gap && (i >= 3 || sorted.back() <= 4 * sorted[i])) sorted.resize(i);
  }
}

double TypicalSize(const std::vector<double>& values, bool is_16_bit) {
  std::vector<double> sizes;
  for (const double value : values) {
    if (value != 0 && std::isfinite(value)) sizes.push_back(std::abs(value));
  }
  if (sizes.empty()) return 1e-2;
  std::ranges::sort(sizes);
  DropFills(sizes);
  // The limit keeps a box's coordinates from excusing its score.
  if (!is_16_bit) return std::min(sizes[(sizes.size() - 1) / 2], 1.0);
  double squares = 0;
  for (const double size : sizes) squares += (size / sizes.back()) * (size / sizes.back());
  const double root_mean_square =
      sizes.back() * std::sqrt(squares / static_cast<double>(sizes.size()));
  // In normally distributed values, this is twice the root mean square.
  const double of_small_ones = 16 * sizes[sizes.size() / 10];
  return std::min(root_mean_square, std::max(of_small_ones, 1.0));
}

double MeanError(const std::vector<double>& changes, const std::vector<double>& units) {
  double sum = 0;
  for (size_t i = 0; i < changes.size(); ++i)
    sum += std::isinf(changes[i]) ? 0 : changes[i] / units[i];
  return sum / static_cast<double>(std::max<size_t>(changes.size(), 1));
}

// The mean of many elements varies little by chance, so it needs less of a margin than one does.
double MarginOfMean(size_t count) { return 1.5 + (8 / std::sqrt(static_cast<double>(count))); }

}  // namespace

ExpectedOutput::ExpectedOutput(Tensor tensor) : tensor_(std::move(tensor)) {}

std::vector<double> ExpectedOutput::Changes(const Tensor& actual) const {
  std::vector<double> changes = tensor_.ToFloats();
  const std::vector<double> values = actual.ToFloats();
  for (size_t i = 0; i < changes.size(); ++i) {
    const double a = changes[i];
    const double b = values[i];
    const bool same = a == b || (std::isnan(a) && std::isnan(b));
    changes[i] = same ? 0 : std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
  }
  if (IsFloat(tensor_.dtype())) return changes;
  // A double cannot tell all int64s apart.
  const std::vector<int64_t> expected = tensor_.ToInts();
  const std::vector<int64_t> integers = actual.ToInts();
  for (size_t i = 0; i < changes.size(); ++i) {
    if (expected[i] != integers[i]) changes[i] = std::max(changes[i], 1.0);
  }
  return changes;
}

// What each element's change is divided by.
std::vector<double> ExpectedOutput::Units(const Tolerance& tolerance) const {
  if (!IsFloat(tensor_.dtype())) return std::vector<double>(tensor_.count(), 1);
  std::vector<double> units = tensor_.ToFloats();
  const double typical = TypicalSize(units, tolerance.is_16_bit);
  for (double& unit : units) unit = std::isfinite(unit) ? std::max(std::abs(unit), typical) : 1;
  return units;
}

void ExpectedOutput::NoteRounding(const Tensor& other, const Tolerance& tolerance) {
  if (other.shape() != tensor_.shape()) {
    unstable_shape_ = true;
    return;
  }
  const std::vector<double> changes = Changes(other);
  const std::vector<double> units = Units(tolerance);
  rounding_.resize(changes.size());
  for (size_t i = 0; i < changes.size(); ++i) {
    rounding_[i] = std::max(rounding_[i], changes[i]);
    if (std::isinf(changes[i])) continue;
    noise_.change = std::max(noise_.change, changes[i]);
    noise_.error = std::max(noise_.error, changes[i] / units[i]);
  }
  noise_.mean_error = std::max(noise_.mean_error, MeanError(changes, units));
}

std::string ExpectedOutput::DescribeElement(size_t index, const Tensor& actual) const {
  const auto show = [index](const Tensor& tensor) {
    return IsFloat(tensor.dtype()) ? Text("{:.7g}", tensor.ToFloats()[index])
                                   : Text("{}", tensor.ToInts()[index]);
  };
  const std::vector<int64_t>& shape = tensor_.shape();
  std::vector<int64_t> place(shape.size());
  for (size_t axis = shape.size(), rest = index; axis-- > 0; rest /= shape[axis])
    place[axis] = rest % shape[axis];
  return Text("at [{}] it was {} and is now {}", rt2::Join(place), show(tensor_), show(actual));
}

ExpectedOutput::Comparison ExpectedOutput::Compare(const Tensor& actual, const Tolerance& tolerance,
                                                   const RoundingNoise* noise) const {
  const bool is_float = IsFloat(tensor_.dtype());
  const std::vector<double> changes = Changes(actual);
  const std::vector<double> units = Units(tolerance);
  size_t worst = 0;
  size_t differing = 0;
  size_t unsteady = 0;  // Those that rounding has taken near the tolerance.
  size_t unexplained = 0;
  bool beyond_noise = noise == nullptr;
  for (size_t i = 0; i < changes.size(); ++i) {
    const double error = changes[i] / units[i];
    if (error > changes[worst] / units[worst]) worst = i;
    const double limit = is_float ? tolerance.error : 0;
    const double explained = rounding_.empty() ? 0 : kRoundingMargin * rounding_[i];
    if (explained / units[i] > limit) ++unsteady;
    if (error <= limit) continue;
    ++differing;
    if (noise == nullptr || changes[i] <= explained) continue;
    ++unexplained;
    beyond_noise = beyond_noise || changes[i] > kRoundingMargin * noise->change ||
                   error > kRoundingMargin * noise->error;
  }
  if (changes.empty()) return {};
  const double error = is_float
                           ? changes[worst] / units[worst]
                           : static_cast<double>(differing) / static_cast<double>(changes.size());
  const bool exact = !is_float && !tolerance.counts_integers;
  if (error <= (exact ? 0 : tolerance.error)) return {error};
  beyond_noise =
      beyond_noise || MeanError(changes, units) >
                          tolerance.error + (MarginOfMean(changes.size()) * noise->mean_error);
  // By chance, some elements move further than they did before. Most do not.
  if (!beyond_noise && unexplained <= 2 + std::min(unsteady, changes.size() / 5)) return {error};
  return {error, Text("differs in {} of {} elements; {}{}", differing, changes.size(),
                      DescribeElement(worst, actual),
                      exact ? ""
                            : Text(". The error is {:.2g}, and the tolerance {:g}", error,
                                   tolerance.error))};
}

}  // namespace ge
