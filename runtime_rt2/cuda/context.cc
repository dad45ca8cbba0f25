#include "runtime_rt2/cuda/context.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/contracts/index_error.h"
#include "runtime_rt2/cpu/dense/matrix.h"
#include "runtime_rt2/cpu/dense/operands.h"
#include "runtime_rt2/cuda/libraries/blas.h"
#include "runtime_rt2/cuda/libraries/dnn.h"
#include "runtime_rt2/executor/step_list.h"

namespace rt2::cuda {

Context::Context(Weights& weights, cudaStream_t stream)
    : weights_(weights), stream_(stream), fault_claim_(AllocateGpuMemory(sizeof(int))) {
  void* fault = nullptr;
  Check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped));
  fault_.reset(new (fault) Fault());
  Check(cudaMemsetAsync(fault_claim_.get(), 0, sizeof(int), stream_));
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
  Check(cudaStreamSynchronize(stream_));
  if (fault_->step != nullptr)
    throw Blaming(*fault_->step, IndexError(fault_->index, fault_->size));
}

std::byte* Context::ScratchBytes(int64_t bytes) {
  constexpr int64_t kAlignment = 256;  // What cuBLASLt asks of a workspace.
  constexpr int64_t kLeastSize = 1 << 20;
  if (bytes == 0) return nullptr;
  scratch_used_ += RoundUp(bytes, kAlignment);
  if (scratch_used_ > scratch_size_) {
    const int64_t size = std::max({scratch_used_, scratch_size_ * 3 / 2, kLeastSize});
    scratch_.push_back(AllocateGpuMemory(size));
    scratch_size_ = size;
  }
  return scratch_.back().get() + scratch_used_ - RoundUp(bytes, kAlignment);
}

Array Context::Scratch(DataType dtype, Sizes dims) {
  int64_t bytes = static_cast<int64_t>(SizeOf(dtype));
  for (const int64_t size : dims) bytes = ScratchSize({bytes, size});
  return Array::Dense(ScratchBytes(bytes), dtype, std::move(dims));
}

Array LayoutWithAlignedRows(DataType dtype, Sizes dims) {
  const int64_t columns = dims.back();
  dims.back() = RoundUp(columns, kVectorBytes / static_cast<int64_t>(SizeOf(dtype)));
  Array array = Array::Dense(nullptr, dtype, std::move(dims));
  array.dims.back() = columns;
  return array;
}

Array Context::ScratchWithAlignedRows(DataType dtype, Sizes dims) {
  Array array = LayoutWithAlignedRows(dtype, std::move(dims));
  array.data = Scratch(dtype, {array.dims[0], array.strides[0]}).data;
  return array;
}

Array Context::OnGpu(const Array& array) {
  return array.in_file && array.count() > 0 ? weights_.Plain(array, stream_) : array;
}

Array Context::WithAlignedRows(const Array& array, DataType dtype) {
  Array here = OnGpu(array);
  if (!here || (here.dtype == dtype && here.HasAlignedRows())) return here;
  return Copy(here, ScratchWithAlignedRows(dtype, here.dims));
}

Array Context::Densely(const Array& array, DataType dtype) {
  Array here = OnGpu(array);
  const bool aligned = reinterpret_cast<uintptr_t>(here.data) % kVectorBytes == 0;
  if (!here || (here.dtype == dtype && aligned && here.operand().IsDense())) return here;
  return Copy(here, Scratch(dtype, here.dims));
}

Array Context::VectorOf(const Array& vector, DataType dtype) {
  if (!vector.in_file || vector.dtype == dtype) return Densely(vector, dtype);
  return weights_.Derived(vector, Array::Dense(nullptr, dtype, vector.dims), stream_,
                          [&](const Array& source, const Array& target) { Copy(source, target); });
}

Array Context::Copy(const Array& from, Array to) {
  LaunchCopy(OnGpu(from), to, stream_);
  return to;
}

}  // namespace rt2::cuda
