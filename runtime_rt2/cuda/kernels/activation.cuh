#pragma once

#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/scalar_ops.h"
#include "runtime_rt2/cuda/kernels/floats.cuh"

namespace rt2::cuda {

// NaN passes through.
__device__ inline float Clamped(float x, float least, float most) {
  const float raised = x < least ? least : x;
  return raised > most ? most : raised;
}

__device__ inline void Activate(const Activation& activation, Octet& octet) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto map = [&](auto function) { ForOctet([&](int i) { octet[i] = function(octet[i]); }); };
  using enum ActivationKind;
  // clang-format off
  switch (activation.kind) {
    case kNone: return;
    case kClamp: return map([&](float x) { return Clamped(x, alpha, beta); });
    case kLeakyRelu: return map([&](float x) { return x < 0 ? alpha * x : x; });
    case kSigmoid: return map([&](float x) { return Logistic(x); });
    case kTanh: return map([&](float x) { return tanhf(x); });
    case kSilu: return map([&](float x) { return x / (1 + expf(-alpha * x)); });
    case kGelu: return map([&](float x) { return Gelu(x); });
    case kGeluTanh: return map([&](float x) { return GeluTanh(x, alpha, beta); });
    case kHardSigmoid: return map([&](float x) { return Clamped(alpha * x + beta, 0, 1); });
    case kHardSwish: return map([&](float x) { return x * Clamped(alpha * x + beta, 0, 1); });
  }
  // clang-format on
}

}  // namespace rt2::cuda
