#pragma once

#include "runtime_rt2/cuda/base/bound_view.h"

namespace rt2::cuda {

// The part of an epilogue that the libraries apply themselves. Its arrays have the result's type.
struct Fused {
  BoundView bias;
  BoundView addend;
  bool relu = false;
};

}  // namespace rt2::cuda
