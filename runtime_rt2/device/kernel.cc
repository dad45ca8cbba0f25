#include "runtime_rt2/device/kernel.h"

#include "runtime_rt2/threads/worker_scratch.h"

namespace rt2 {

std::byte* StepData::ScratchOf(int worker) const {
  return worker == 0 ? scratch : WorkerScratch(scratch_bytes);
}

}  // namespace rt2
