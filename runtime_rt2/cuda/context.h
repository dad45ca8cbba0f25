// What the steps of one stream work with.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime_rt2/cuda/array.h"
#include "runtime_rt2/cuda/calls.h"
#include "runtime_rt2/cuda/kernels/kernels.h"
#include "runtime_rt2/cuda/weights.h"

namespace rt2::cuda {

class Blas;
class Dnn;

class Context {
 public:
  Context(Weights& weights, cudaStream_t stream);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  cudaStream_t stream() const { return stream_; }
  void set_stream(cudaStream_t stream) { stream_ = stream; }
  Weights& weights() { return weights_; }
  // A library is set up when a step first needs it.
  Blas& blas();
  Dnn& dnn();

  const FaultReport& fault_report() const { return fault_report_; }
  // Waits for the stream, and throws if a kernel has reported a fault.
  void Wait();

  // Scratch memory holds its contents until the next step begins, and its address for good.
  void BeginStep() { scratch_used_ = 0; }
  std::byte* ScratchBytes(int64_t bytes);
  Array Scratch(DataType dtype, Sizes dims);
  Array ScratchWithAlignedRows(DataType dtype, Sizes dims);

  // These return their argument if it will do, absent arrays included.
  Array OnGpu(const Array& array);
  Array WithAlignedRows(const Array& array, DataType dtype);
  Array Densely(const Array& array, DataType dtype);
  // A weight's converted copy is made once.
  Array VectorOf(const Array& vector, DataType dtype);

  // Returns `to`. Floats are converted.
  Array Copy(const Array& from, Array to);

 private:
  Weights& weights_;
  cudaStream_t stream_;
  std::unique_ptr<Blas> blas_;
  std::unique_ptr<Dnn> dnn_;

  Owned<Fault*, cudaFreeHost> fault_;
  GpuMemory fault_claim_;
  FaultReport fault_report_;

  // Only the last is in use, but recorded graphs point into the others.
  std::vector<GpuMemory> scratch_;
  int64_t scratch_size_ = 0;
  int64_t scratch_used_ = 0;
};

// With no address, and each row padded to a multiple of kVectorBytes.
Array LayoutWithAlignedRows(DataType dtype, Sizes dims);

}  // namespace rt2::cuda
