// Matrix products by cuBLASLt. Sums are float32, and float32 factors are never rounded to TF32.
#pragma once

#include <cublasLt.h>

#include <map>
#include <optional>

#include "runtime_rt2/cuda/base/bound_view.h"
#include "runtime_rt2/cuda/base/calls.h"
#include "runtime_rt2/cuda/base/workspace.h"
#include "runtime_rt2/cuda/libraries/fused.h"

namespace rt2::cuda {

class Blas {
 public:
  Blas();

  // Whether [batch, rows, columns] lies so that it can be a factor.
  static bool Reads(const BoundView& matrices);

  // y [batch, m, n] = a [batch, m, k] times b [batch, k, n]. False if there is no such kernel.
  bool Multiply(Workspace& workspace, const BoundView& a, const BoundView& b, const BoundView& y,
                const Fused& fused);

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  // Asking for an algorithm takes longer than running it.
  std::map<Sizes, std::optional<cublasLtMatmulHeuristicResult_t>> choices_;
};

}  // namespace rt2::cuda
