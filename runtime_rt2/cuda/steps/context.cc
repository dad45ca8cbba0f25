#include "runtime_rt2/cuda/steps/context.h"

#include <utility>

#include "runtime_rt2/base/integers.h"
#include "runtime_rt2/contracts/index_error.h"
#include "runtime_rt2/cuda/libraries/blas.h"
#include "runtime_rt2/cuda/libraries/dnn.h"
#include "runtime_rt2/device/blame.h"

namespace rt2::cuda {

Context::Context(Weights& weights, cudaStream_t stream)
    : Workspace(stream), weights_(weights), fault_claim_(AllocateGpuMemory(sizeof(int))) {
  void* fault = nullptr;
  Check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped));
  fault_.reset(new (fault) Fault());
  Check(cudaMemsetAsync(fault_claim_.get(), 0, sizeof(int), stream));
  fault_report_ = {reinterpret_cast<int*>(fault_claim_.get()), fault_.get()};
}

Context::~Context() = default;

Blas& Context::blas() {
  if (!blas_) blas_ = std::make_unique<Blas>();
  return *blas_;
}

Dnn& Context::dnn() {
  if (!dnn_) dnn_ = std::make_unique<Dnn>();
  return *dnn_;
}

void Context::Wait() {
  Check(cudaStreamSynchronize(stream()));
  if (fault_->step != nullptr)
    throw Blaming(*fault_->step, IndexError(fault_->index, fault_->size));
}

BoundView Context::Scratch(DataType dtype, Sizes dims) {
  const int64_t bytes = CheckedElementCount(dims) * static_cast<int64_t>(SizeOf(dtype));
  return BoundView::Dense(ScratchBytes(bytes), dtype, std::move(dims));
}

BoundView LayoutWithAlignedRows(DataType dtype, Sizes dims) {
  const int64_t columns = dims.back();
  dims.back() = RoundUp(columns, kVectorBytes / static_cast<int64_t>(SizeOf(dtype)));
  BoundView array = BoundView::Dense(nullptr, dtype, std::move(dims));
  array.dims.back() = columns;
  return array;
}

BoundView Context::ScratchWithAlignedRows(DataType dtype, Sizes dims) {
  BoundView array = LayoutWithAlignedRows(dtype, std::move(dims));
  array.data = Scratch(dtype, {array.dims[0], array.strides[0]}).data;
  return array;
}

BoundView Context::OnGpu(const BoundView& array) {
  return array.in_file && array.count() > 0 ? weights_.Plain(array, stream()) : array;
}

BoundView Context::WithAlignedRows(const BoundView& array, DataType dtype) {
  BoundView here = OnGpu(array);
  if (!here || (here.dtype == dtype && here.HasAlignedRows())) return here;
  return Copy(here, ScratchWithAlignedRows(dtype, here.dims));
}

BoundView Context::Densely(const BoundView& array, DataType dtype) {
  BoundView here = OnGpu(array);
  const bool aligned = reinterpret_cast<uintptr_t>(here.data) % kVectorBytes == 0;
  if (!here || (here.dtype == dtype && aligned && here.operand().IsDense())) return here;
  return Copy(here, Scratch(dtype, here.dims));
}

BoundView Context::VectorOf(const BoundView& vector, DataType dtype) {
  if (!vector.in_file || vector.dtype == dtype) return Densely(vector, dtype);
  return weights_.Derived(
      vector, BoundView::Dense(nullptr, dtype, vector.dims), stream(),
      [&](const BoundView& source, const BoundView& target) { Copy(source, target); });
}

BoundView Context::Copy(const BoundView& from, BoundView to) {
  LaunchCopy(OnGpu(from), to, stream());
  return to;
}

}  // namespace rt2::cuda
