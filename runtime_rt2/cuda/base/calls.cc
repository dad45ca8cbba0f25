#include "runtime_rt2/cuda/base/calls.h"

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"

namespace rt2::cuda {

void Check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  const char* reason = cudaGetErrorString(status);
  switch (status) {
    case cudaErrorMemoryAllocation:
      throw Error(Code::kOutOfMemory,
                  "the GPU is out of memory; use smaller inputs, or free what else it holds");
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      throw Error(Code::kUnsupported,
                  "no NVIDIA driver for CUDA {} is installed; install one, or use the device 'cpu'",
                  CUDART_VERSION / 1000);
    case cudaErrorNoDevice:
      throw Error(Code::kUnsupported,
                  "the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES, or use the device "
                  "'cpu'");
    case cudaErrorNoKernelImageForDevice:
      throw Error(Code::kUnsupported,
                  "this runtime has no kernels for this GPU; build it with the GPU's number in "
                  "CMAKE_CUDA_ARCHITECTURES");
    default:
      throw Error(Code::kInternal, "CUDA failed: {}", reason);
  }
}

GpuMemory AllocateGpuMemory(size_t bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes));
  return GpuMemory(static_cast<std::byte*>(memory));
}

std::shared_mutex& RecordingMutex() {
  static auto& mutex = *new std::shared_mutex;
  return mutex;
}

OnFirstGpu::OnFirstGpu() {
  static const uint64_t first_generation = ProcessGeneration();
  if (ProcessGeneration() != first_generation) {
    throw Error(Code::kUnsupported,
                "CUDA does not work in a child that was forked after its first use; fork earlier, "
                "or start the child afresh (\"spawn\" in Python)");
  }
  Check(cudaGetDevice(&previous_));
  Check(cudaSetDevice(0));
}

OnFirstGpu::~OnFirstGpu() {
  if (previous_ != 0) cudaSetDevice(previous_);
}

}  // namespace rt2::cuda
