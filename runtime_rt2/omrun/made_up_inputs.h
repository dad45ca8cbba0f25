#pragma once

#include <vector>

#include "runtime_rt2/model.h"

namespace rt2 {

// Inputs to time a model with, in its order. They are the same every time.
std::vector<Tensor> MakeUpInputs(const Model& model);

}  // namespace rt2
