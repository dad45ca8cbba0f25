// What products, convolutions and attention share.
#pragma once

#include <functional>

#include "runtime_rt2/cuda/libraries/fused.h"
#include "runtime_rt2/cuda/steps/step.h"

namespace rt2::cuda {

// For a step that is a contract::Product.
BoundEpilogue EpilogueOf(const Call& call, const fb::Epilogue* options);

// The panels of an operand as they are stored: [groups, panels, lines, 16, interleave].
BoundView StoredPanels(const BoundView& packed);

// One matrix as panels [panels, k, 16] of floats, on the GPU. A scaled weight is decoded once.
BoundView FloatPanels(Context& context, const BoundView& packed);

// The matrices [groups, n, k] of panels, with rows that are aligned by zeros. A weight is unpacked
// once.
BoundView Unpacked(Context& context, const BoundView& panels, DataType dtype);

// Has a library compute the rows `y`, with as much of the epilogue as it can take, and then does
// the rest. sum(target, fused) returns false if it has no kernel for the job, and so does this.
struct SumTarget {
  DataType factor_type;
  bool takes_float;  // Besides the factors' type.
  bool takes_gaps;   // Between rows.
};
using Sum = std::function<bool(const BoundView& target, const Fused& fused)>;
bool SumAndFinish(Context& context, const SumTarget& library, const BoundEpilogue& epilogue,
                  const BoundView& y, const Sum& sum);

// The rows y = a [batch, m, k] times b [batch, k, n]. The products of a batch follow one another
// down the rows of y, or if `side_by_side` along them.
struct Factors {
  BoundView a;
  BoundView b;
  DataType dtype;
  bool side_by_side = false;
};
void Multiply(Context& context, const Factors& factors, const BoundEpilogue& epilogue,
              const BoundView& y);

// With all axes but the last two as one. It is copied if its strides do not allow that.
BoundView AsBatch(Context& context, const BoundView& matrices, DataType dtype);

}  // namespace rt2::cuda
