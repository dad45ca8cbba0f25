#pragma once

#include "runtime_rt2/cuda/array.h"

namespace rt2::cuda {

// The part of an epilogue that the libraries apply themselves. Its arrays have the result's type.
struct Fused {
  Array bias;
  Array addend;
  bool relu = false;
};

}  // namespace rt2::cuda
