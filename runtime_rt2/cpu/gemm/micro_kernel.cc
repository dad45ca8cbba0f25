#include "runtime_rt2/cpu/gemm/micro_kernel.h"

#include <vector>

#include "runtime_rt2/base/error.h"

namespace rt2 {
namespace {

std::vector<const MicroKernel*> JoinTargets() {
  const std::span<const MicroKernel>* const targets[] = {RT2_AVX512_TABLE(kMicroKernels),
                                                         RT2_AVX2_TABLE(kMicroKernels),
                                                         RT2_BASELINE_TABLE(kMicroKernels)};
  std::vector<const MicroKernel*> rows;
  for (const auto* target : targets) {
    if (target == nullptr) continue;
    for (const MicroKernel& row : *target) rows.push_back(&row);
  }
  return rows;
}

}  // namespace

std::span<const MicroKernel* const> MicroKernels() {
  // Never destroyed, since a model may run while the process exits.
  static const auto* const rows = new std::vector(JoinTargets());
  return *rows;
}

const MicroKernel& SelectMicroKernel(DataType activations, Encoding weights, int64_t rows,
                                     int64_t byte_block) {
  for (const MicroKernel* kernel : MicroKernels()) {
    if (kernel->format.activations == activations && kernel->format.weights == weights &&
        kernel->format.byte_block == byte_block && rows >= kernel->fewest_rows &&
        CpuAllows(kernel->features))
      return *kernel;
  }
  throw Error(Code::kUnsupported, "this runtime cannot multiply {} by {} with {} instructions",
              Name(activations), CodecOf(weights).name, Name(ActiveSimdTarget()));
}

decltype(MicroKernel::widen_weights) SelectWidening(Encoding weights) {
  for (const MicroKernel* kernel : MicroKernels()) {
    if (kernel->format.weights == weights && kernel->widen_weights != nullptr &&
        CpuAllows(kernel->features))
      return kernel->widen_weights;
  }
  return nullptr;
}

}  // namespace rt2
