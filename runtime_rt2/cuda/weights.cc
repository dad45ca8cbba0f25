#include "runtime_rt2/cuda/weights.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2::cuda {
namespace {

constexpr int64_t kWeightAlignment = 64;

GpuMemory Upload(const std::byte* begin, const std::byte* end, cudaStream_t stream) {
  GpuMemory memory = AllocateGpuMemory(end - begin);
  Check(cudaMemcpyAsync(memory.get(), begin, end - begin, cudaMemcpyHostToDevice, stream));
  return memory;
}

Array At(std::byte* data, Array array) {
  array.data = data;
  array.in_file = false;
  return array;
}

}  // namespace

Weights::Weights(const fb::Plan& plan, std::span<const std::byte> section)
    : boundaries_{section.data(), section.data() + section.size()} {
  const auto note = [&](const fb::View& view) {
    if (static_cast<DataType>(view.dtype()) == DataType::kUndefined) return;
    const int64_t base = plan.registers()->Get(view.base());
    if (plan.buffers()->Get(view.buffer())->kind() == fb::BufferKind::Weights && base > 0 &&
        base < std::ssize(section) && base % kWeightAlignment == 0) {
      boundaries_.push_back(section.data() + base);
    }
  };
  for (const fb::Block* block : *plan.blocks()) {
    for (const fb::Segment* segment : OrEmpty(block->segments())) {
      for (const fb::Step* step : OrEmpty(segment->steps())) {
        for (const fb::View* view : OrEmpty(step->inputs())) note(*view);
      }
    }
  }
  std::ranges::sort(boundaries_);
}

Array Weights::Plain(const Array& weight, cudaStream_t stream) {
  const Array::Extent extent = weight.extent();
  const std::byte* begin = *(std::ranges::upper_bound(boundaries_, extent.begin) - 1);
  const std::byte* end = *std::ranges::lower_bound(boundaries_, extent.end);
  const std::lock_guard lock(mutex_);
  GpuMemory& kept = plain_[{begin, end}];
  if (!kept) {
    GpuMemory memory = Upload(begin, end, stream);
    Check(cudaStreamSynchronize(stream));
    kept = std::move(memory);
  }
  return At(kept.get() + (weight.data - begin), weight);
}

Array Weights::Derived(const Array& weight, Array form, cudaStream_t stream, const Fill& fill) {
  const std::lock_guard lock(mutex_);
  GpuMemory& kept = derived_[{weight.data,
                              {weight.dtype, weight.dims, weight.strides},
                              {form.dtype, form.dims, form.strides}}];
  if (!kept) {
    const Array::Extent extent = weight.extent();
    const GpuMemory source = Upload(extent.begin, extent.end, stream);
    GpuMemory memory = AllocateGpuMemory(form.dims[0] * form.strides[0] * form.element_size());
    fill(At(source.get() + (weight.data - extent.begin), weight), At(memory.get(), form));
    Check(cudaStreamSynchronize(stream));
    kept = std::move(memory);
  }
  return At(kept.get(), std::move(form));
}

}  // namespace rt2::cuda
