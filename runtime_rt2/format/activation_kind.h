#pragma once

#include <cstdint>

namespace rt2 {

// The numbers are stored in OM files. NaN passes through all of them.
enum class ActivationKind : uint8_t {
  kNone,
  kClamp,      // min(max(x, alpha), beta)
  kLeakyRelu,  // x < 0 ? alpha * x : x
  kSigmoid,
  kTanh,
  kSilu,         // x * sigmoid(alpha * x)
  kGelu,         // x * (1 + erf(x / sqrt(2))) / 2
  kGeluTanh,     // x * (1 + tanh(alpha * x + beta * x^3)) / 2
  kHardSigmoid,  // min(max(alpha * x + beta, 0), 1)
  kHardSwish,    // x times that
};

}  // namespace rt2
