// What turns the sums of a quantised product into its output: see Requantization in
// format/dense.fbs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/dense/epilogue.h"
#include "runtime_rt2/cpu/dense/operands.h"
#include "runtime_rt2/cpu/dense/quantized/integer_kernels.h"

namespace rt2 {

// The inputs of a quantised product.
namespace quantized_input {
enum : size_t {
  kX,
  kW,
  kBias,
  kAddend,
  kAfter,
  kXZero,
  kXScale,
  kColumnSums,
  kWZero,
  kScales,
  kCount
};
}

struct RequantizationOptions {
  EpilogueOptions epilogue;
  Rounding rounding;
  Residual residual;
};

// What the columns of one strip need, padded with zeros.
struct StripTerms {
  Range columns;
  PerColumn<int32_t> start = {};  // The part of each sum that does not depend on x.
  PerColumn<int32_t> w_zero = {};
  ColumnScaling scaling;
};

class Requantization {
 public:
  explicit Requantization(const RequantizationOptions& options)
      : options_(options), epilogue_(options.epilogue) {}

  // Checks the output, and all inputs but x and w.
  void Prepare(const StepShapes& shapes);
  const RowLayout& layout() const { return y_; }

  // The rest is for one run, whose output is not empty.
  void Bind(const StepData& data);
  uint8_t x_zero() const { return *data_->input<uint8_t>(quantized_input::kXZero); }
  const int32_t* Facts(ColumnSum fact) const {
    return data_->input<int32_t>(quantized_input::kColumnSums) + fact * y_.columns;
  }
  // For products with x - shift.
  StripTerms TermsOf(Range columns, int32_t shift) const;
  // Writes the output from row `first` on.
  void Complete(const SumStrip& sums, const StripTerms& terms, int64_t first) const;

 private:
  RequantizationOptions options_;
  Epilogue epilogue_;
  DataType dtype_ = DataType::kUndefined;
  RowLayout y_;
  int64_t addend_stride_ = 0;
  const StepData* data_ = nullptr;
  Destination floats_;
};

}  // namespace rt2
