#include "runtime_rt2/cpu/general/indices.h"

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/index_error.h"
#include "runtime_rt2/cpu/general/kernels.h"

namespace rt2 {
namespace {

[[gnu::noinline]] int64_t FromEnd(int64_t index, int64_t size) {
  if (index < -size || index >= size) throw IndexError(index, size);
  return index + size;
}

template <class Index, bool kAdds>
void Find(const std::byte* indices, int64_t step, int64_t count, int64_t size, int64_t axis_step,
          int64_t* offsets) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    int64_t index = ValueAt<Index>(indices + i * step);
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]]
      index = FromEnd(index, size);
    offsets[i] = (kAdds ? offsets[i] : 0) + index * axis_step;
  }
}

}  // namespace

IndexedAxis::IndexedAxis(const Operand& data, size_t axis, DataType index_type)
    : size_(data.dims[axis]),
      step_(StepInBytes(data, axis)),
      wide_(index_type == DataType::kInt64) {}

void IndexedAxis::FindOffsets(const std::byte* indices, int64_t step, int64_t count, bool adds,
                              int64_t* offsets) const {
  const auto find = wide_ ? (adds ? Find<int64_t, true> : Find<int64_t, false>)
                          : (adds ? Find<int32_t, true> : Find<int32_t, false>);
  int64_t done = 0;
  if (wide_ && !adds && step == sizeof(int64_t)) {
    done =
        RT2_DISPATCH(kIndexKernels)
            .scale_within(reinterpret_cast<const int64_t*>(indices), count, size_, step_, offsets);
  }
  find(indices + done * step, step, count - done, size_, step_, offsets + done);
}

}  // namespace rt2
