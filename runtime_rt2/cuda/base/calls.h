// Calls into CUDA, whose failures become errors.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <shared_mutex>
#include <type_traits>

namespace rt2::cuda {

void Check(cudaError_t status);

// Owns one of the handles that CUDA's libraries make.
template <class Handle, auto kDestroy>
struct Destroy {
  void operator()(Handle handle) const { kDestroy(handle); }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Handle, kDestroy>>;

// create(&handle, arguments...) makes it.
template <class Owner, class Create, class... Arguments>
Owner Make(Create create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  Check(create(&handle, arguments...));
  return Owner(handle);
}

using GpuMemory = Owned<std::byte*, cudaFree>;
GpuMemory AllocateGpuMemory(size_t bytes);

// Waiting for the whole GPU fails while a stream is recorded, and spoils the recording. So the
// former locks this, and the latter shares it.
std::shared_mutex& RecordingMutex();

// Makes the first GPU the thread's current one for a while: the program may work with another.
class OnFirstGpu {
 public:
  OnFirstGpu();
  OnFirstGpu(const OnFirstGpu&) = delete;
  OnFirstGpu& operator=(const OnFirstGpu&) = delete;
  ~OnFirstGpu();

 private:
  int previous_ = 0;
};

}  // namespace rt2::cuda
