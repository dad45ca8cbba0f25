// From an EncodedWeight of the precision stage to a weight of the file.
#pragma once

#include "compiler/lowering/plan/weights.h"
#include "compiler/lowering/precision/decisions.h"

namespace ge {

WeightSpec EncodedSpec(const Value& weight);

// `strides` with the data and dtype of the tensor.
rt2::MatrixSource MatricesIn(const Tensor& tensor, rt2::MatrixSource strides);

}  // namespace ge
