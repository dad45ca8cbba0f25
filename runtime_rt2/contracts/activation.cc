#include "runtime_rt2/contracts/activation.h"

#include "runtime_rt2/format/dense_generated.h"

namespace rt2 {

Activation ReadActivation(const fb::Activation* activation) {
  if (activation == nullptr) return {};
  return {static_cast<ActivationKind>(activation->kind()), activation->alpha(), activation->beta()};
}

}  // namespace rt2
