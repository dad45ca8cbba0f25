#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

void MultiplyFloat32(const GemmBlock& block) { MultiplyInTiles<Float32Weights>(block); }

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
