// When two computations of one output agree.
//
// An element's error is its change, as a share of its own size or of a typical element's, whichever
// is greater. So a huge element excuses nothing but itself.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "compiler/ir/tensor.h"

namespace ge {

struct Tolerance {
  double error = 1e-4;
  // 16-bit arithmetic errs in proportion to the larger elements, which are then the typical ones.
  bool is_16_bit = false;
  bool counts_integers = false;  // Whether a share `error` of the integers may differ, or none.
};

// The largest changes of an output that rounding alone has been seen to make.
struct RoundingNoise {
  double change = 0;
  double error = 0;
  double mean_error = 0;
};

class ExpectedOutput {
 public:
  struct Comparison {
    double error = 0;        // For integers, the share that differ.
    std::string difference;  // Empty if they agree.
  };

  explicit ExpectedOutput(Tensor tensor);

  const Tensor& tensor() const { return tensor_; }

  // Takes note of the same output, computed with other rounding.
  void NoteRounding(const Tensor& other, const Tolerance& tolerance);
  const RoundingNoise& noise() const { return noise_; }
  bool has_unstable_shape() const { return unstable_shape_; }

  // `actual` has this output's shape. Given `noise`, what rounding explains is no difference.
  Comparison Compare(const Tensor& actual, const Tolerance& tolerance,
                     const RoundingNoise* noise) const;

 private:
  std::vector<double> Changes(const Tensor& actual) const;
  std::vector<double> Units(const Tolerance& tolerance) const;
  std::string DescribeElement(size_t index, const Tensor& actual) const;

  Tensor tensor_;
  std::vector<double> rounding_;  // The largest change of each element.
  RoundingNoise noise_;
  bool unstable_shape_ = false;
};

}  // namespace ge
