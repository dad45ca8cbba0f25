#include "runtime_rt2/cuda/steps/weights.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/encodings/panels.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2::cuda {
namespace {

GpuMemory Upload(const std::byte* begin, const std::byte* end, cudaStream_t stream) {
  GpuMemory memory = AllocateGpuMemory(end - begin);
  Check(cudaMemcpyAsync(memory.get(), begin, end - begin, cudaMemcpyHostToDevice, stream));
  return memory;
}

BoundView At(std::byte* data, BoundView array) {
  array.data = data;
  array.in_file = false;
  return array;
}

// A copy can convert floats, and undo any order of them. It cannot apply scales, which follow
// the panels.
bool IsReadOnGpu(const BoundView& weight) {
  if (weight.encoding == Encoding::kPlain) return true;
  const DataType stored = StoredType(weight.encoding, weight.dtype);
  const int64_t elements =
      StoredElements(CodecOf(weight.encoding).layout, MatrixShape::Of(weight.dims));
  return IsFloat(stored) && EncodedBytes(weight.encoding, weight.dtype, weight.dims) ==
                                elements * static_cast<int64_t>(SizeOf(stored));
}

// As a plain array in `memory`, on the host.
BoundView Decoded(const BoundView& weight, std::vector<std::byte>& memory) {
  memory.resize(weight.count() * weight.element_size());
  UnpackTensor(weight.encoding, weight.dtype, weight.dims, weight.data, memory.data());
  return BoundView::Dense(memory.data(), weight.dtype, weight.dims);
}

}  // namespace

Weights::Weights(const fb::Plan& plan, std::span<const std::byte> section) {
  for (const fb::Weight* weight : OrEmpty(plan.weights())) {
    if (WeightBytes(*weight) > 0) rows_.push_back(WeightIn(section, *weight));
  }
}

BoundView Weights::Plain(const BoundView& weight, cudaStream_t stream) {
  const std::span<const std::byte> row =
      *(std::ranges::upper_bound(rows_, static_cast<const std::byte*>(weight.data), {},
                                 [](std::span<const std::byte> each) { return each.data(); }) -
        1);
  const std::byte* begin = row.data();
  const std::byte* end = begin + row.size();
  const std::lock_guard lock(mutex_);
  GpuMemory& kept = plain_[begin];
  if (!kept) {
    GpuMemory memory = Upload(begin, end, stream);
    Check(cudaStreamSynchronize(stream));
    kept = std::move(memory);
  }
  return At(kept.get() + (weight.data - begin), weight);
}

BoundView Weights::Derived(const BoundView& weight, BoundView form, cudaStream_t stream,
                           const Fill& fill) {
  const std::lock_guard lock(mutex_);
  GpuMemory& kept = derived_[{weight.data,
                              {weight.dtype, weight.dims, weight.strides},
                              {form.dtype, form.dims, form.strides}}];
  if (!kept) {
    std::vector<std::byte> decoded;
    const BoundView sent = IsReadOnGpu(weight) ? weight : Decoded(weight, decoded);
    const BoundView::Extent extent = sent.extent();
    const GpuMemory source = Upload(extent.begin, extent.end, stream);
    GpuMemory memory = AllocateGpuMemory(form.dims[0] * form.strides[0] * form.element_size());
    fill(At(source.get() + (sent.data - extent.begin), sent), At(memory.get(), form));
    Check(cudaStreamSynchronize(stream));
    kept = std::move(memory);
  }
  return At(kept.get(), std::move(form));
}

}  // namespace rt2::cuda
