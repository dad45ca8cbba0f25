#pragma once

#include "runtime_rt2/format/activation_kind.h"

namespace rt2 {

namespace fb {
struct Activation;
}

struct Activation {
  ActivationKind kind = ActivationKind::kNone;
  float alpha = 0;
  float beta = 0;
};

// Null is no activation.
Activation ReadActivation(const fb::Activation* activation);

}  // namespace rt2
