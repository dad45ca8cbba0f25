#include "compiler/budget/tail.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ge {
namespace {

constexpr double kInputs = 256;
// A handful of samples would often suggest more by chance.
constexpr double kMostPower = 1.5;
constexpr double kMostGrowth = 6;

}  // namespace

// It takes the tail for a power law, in which the worst grows by the same factor whenever the count
// doubles. From the median to the worst of n, it has doubled about log2(n * log2(e)) times.
double ExpectedWorst(std::vector<double> errors) {
  std::erase(errors, 0.0);  // Such a sample ran no narrow layer.
  if (errors.empty()) return 0;
  std::ranges::sort(errors);
  const double worst = errors.back();
  if (std::isinf(worst)) return worst;
  const double count = errors.size();
  const double power = std::log(kInputs / count) / std::log(count * std::numbers::log2e);
  const double spread = worst / errors[errors.size() / 2];
  return worst * std::min(std::pow(spread, std::clamp(power, 0.0, kMostPower)), kMostGrowth);
}

}  // namespace ge
