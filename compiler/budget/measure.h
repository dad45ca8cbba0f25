// How far one run's outputs are from the model's own.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/tensor.h"
#include "compiler/plugins/plugin_host.h"

namespace ge {

using Outputs = std::vector<Tensor>;

// The least and greatest of some finite numbers.
struct Interval {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  bool empty() const { return low > high; }
  void Include(const Interval& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
  }
  Interval Within(const Interval& limits) const {
    return {std::max(low, limits.low), std::min(high, limits.high)};
  }
};

Interval FiniteRange(const Tensor& tensor);

// Both are shares of the output's range. The greatest is infinite for a difference that has no
// size: in shape, in an integer, or in where there are NaNs and infinities.
struct Difference {
  double greatest = 0;
  double mean_square = 0;
};

// `usual` is the output's range over several samples, which stands in where its own has no width.
Difference Compare(const Tensor& expected, const Tensor& actual, const Interval& usual);

// The function that --error_measure names.
class UserMeasure {
 public:
  explicit UserMeasure(const std::string& flag);

  const Plugin& plugin() const { return plugin_; }
  const std::string& function() const { return function_; }
  bool averages() const { return averages_; }  // Else the worst sample counts.

  double Call(PluginHost& host, std::span<const std::string> names, const Outputs& expected,
              const Outputs& actual) const;

 private:
  Plugin plugin_ = {Plugin::Kind::kPasses};
  std::string function_;
  bool averages_ = false;
};

}  // namespace ge
