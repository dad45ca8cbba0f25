// The scratch memory of the pool's workers. Each has one block, for whichever run it serves, so
// that the memory stays in its core's caches and does not multiply by the sessions.
#pragma once

#include <cstddef>

namespace rt2 {

// The calling worker's block, 64-byte aligned. It keeps its address and contents until more bytes
// are asked for, or the worker leaves the job. Throws Error(kOutOfMemory).
std::byte* WorkerScratch(size_t bytes);

// Frees the block if it is unusually large.
void TrimWorkerScratch();

}  // namespace rt2
