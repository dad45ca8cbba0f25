#include "runtime_rt2/device/device.h"

#include "runtime_rt2/base/cgroup.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

DataType Stream::StoredType(const fb::View& view) const {
  return static_cast<DataType>(view.dtype());
}

void Stream::Widen(float* /*to*/, const std::byte* /*from*/, DataType stored, size_t /*count*/) {
  throw Error(Code::kInternal, "the device keeps tensors as {}, but cannot widen them",
              Name(stored));
}

void Stream::Narrow(std::byte* /*to*/, const float* /*from*/, DataType stored, size_t /*count*/) {
  throw Error(Code::kInternal, "the device keeps tensors as {}, but cannot narrow to it",
              Name(stored));
}

DeviceMemory Device::Memory() const { return {FreeBytes(), AvailableMemory()}; }

DataType TypeOf(fb::Precision precision) {
  if (precision == fb::Precision::Float16) return DataType::kFloat16;
  return precision == fb::Precision::BFloat16 ? DataType::kBfloat16 : DataType::kFloat;
}

DataType NarrowestType(const fb::Plan& plan, const fb::View& view) {
  const auto dtype = static_cast<DataType>(view.dtype());
  const bool may_narrow = dtype == DataType::kFloat &&
                          plan.buffers()->Get(view.buffer())->kind() == fb::BufferKind::Work;
  return may_narrow ? TypeOf(view.storage()) : dtype;
}

}  // namespace rt2
