// What the steps of one stream work with.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

#include "runtime_rt2/cuda/base/bound_view.h"
#include "runtime_rt2/cuda/base/calls.h"
#include "runtime_rt2/cuda/base/workspace.h"
#include "runtime_rt2/cuda/kernels/kernels.h"
#include "runtime_rt2/cuda/steps/weights.h"

namespace rt2::cuda {

class Blas;
class Dnn;

class Context : public Workspace {
 public:
  Context(Weights& weights, cudaStream_t stream);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  Weights& weights() { return weights_; }
  // A library is set up when a step first needs it.
  Blas& blas();
  Dnn& dnn();

  const FaultReport& fault_report() const { return fault_report_; }
  // Waits for the stream, and throws if a kernel has reported a fault.
  void Wait();

  BoundView Scratch(DataType dtype, Sizes dims);
  BoundView ScratchWithAlignedRows(DataType dtype, Sizes dims);

  // These return their argument if it will do, absent arrays included.
  BoundView OnGpu(const BoundView& array);
  BoundView WithAlignedRows(const BoundView& array, DataType dtype);
  BoundView Densely(const BoundView& array, DataType dtype);
  // A weight's converted copy is made once.
  BoundView VectorOf(const BoundView& vector, DataType dtype);

  // Returns `to`. Floats are converted.
  BoundView Copy(const BoundView& from, BoundView to);

 private:
  Weights& weights_;
  std::unique_ptr<Blas> blas_;
  std::unique_ptr<Dnn> dnn_;

  Owned<Fault*, cudaFreeHost> fault_;
  GpuMemory fault_claim_;
  FaultReport fault_report_;
};

// With no address, and each row padded to a multiple of kVectorBytes.
BoundView LayoutWithAlignedRows(DataType dtype, Sizes dims);

}  // namespace rt2::cuda
