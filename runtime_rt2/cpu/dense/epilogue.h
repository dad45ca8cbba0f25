// What follows a product or convolution: see Epilogue in format/dense.fbs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

struct EpilogueOptions {
  Activation activation;
  bool gate = false;
};

// The output of one run, with all that is needed to complete it.
struct Destination {
  Rows y;
  Finish finish;
  const Activation* activation = nullptr;  // One that `finish` does not cover.
  ConstRows after;
  bool gate = false;

  // `activation` must outlive the result.
  static Destination For(Rows y, const float* bias, const Activation& activation);

  Destination At(int64_t row, int64_t column) const {
    return {y.At(row, column), finish.At(row, column), activation, after.At(row, column), gate};
  }
  // Does what is left once `finish` is applied, while the block is still in a cache.
  void Complete(int64_t rows, int64_t columns) const;
};

// The epilogue of a step whose inputs 2, 3 and 4 are the bias, the addend and `after`.
class Epilogue {
 public:
  static constexpr size_t kStepInputs = 5;

  explicit Epilogue(const EpilogueOptions& options) : options_(options) {}

  void Prepare(const StepShapes& shapes);
  Destination Bind(const StepData& data) const;

 private:
  EpilogueOptions options_;
  int64_t y_stride_ = 0;
  int64_t addend_stride_ = 0;
  int64_t after_stride_ = 0;
};

}  // namespace rt2
