// A device tells by an address where memory lies, so the kind of a copy does not matter. Nor does
// the policy of an allocation.
#include "runtime_rt2/acl/memory.h"

#include <acl/ops/acl_dvpp.h>

#include <algorithm>
#include <utility>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/acl/handles.h"
#include "runtime_rt2/acl/ledger.h"

namespace rt2::acl {
namespace {

// Its handle is its address.
struct Allocation {
  static constexpr std::string_view kName = "allocation";
  static constexpr aclError kBadHandle = ACL_ERROR_RT_PARAM_INVALID;
  std::shared_ptr<std::byte> memory;
  uint64_t last_task_before = Ledger::Instance().last();
};

void AllocateOn(Device& device, void** pointer, size_t size) {
  NotNull(pointer, "the pointer to fill");
  RequireContext();
  if (size == 0) throw Refusal(ACL_ERROR_INVALID_PARAM, "cannot allocate 0 bytes");
  *pointer = GiveToProgram(device.Allocate(size));
}

void CheckDestination(const void* destination, size_t room, size_t count) {
  if (count > room) {
    throw Refusal(ACL_ERROR_INVALID_PARAM, "{} bytes do not fit in a destination of {}", count,
                  room);
  }
  if (count > 0) NotNull(destination, "the destination");
}

auto CheckedCopy(void* destination, size_t room, const void* source, size_t count) {
  CheckDestination(destination, room, count);
  if (count > 0) NotNull(source, "the source");
  return [=] {
    if (count > 0) ProgramDevice().Copy(destination, source, count);
  };
}

auto CheckedRowCopy(void* destination, size_t destination_pitch, const void* source,
                    size_t source_pitch, size_t width, size_t height) {
  if (width > destination_pitch || width > source_pitch) {
    throw Refusal(ACL_ERROR_INVALID_PARAM, "rows of {} bytes do not fit in pitches of {} and {}",
                  width, destination_pitch, source_pitch);
  }
  const size_t rows = width > 0 ? height : 0;
  if (rows > 0) {
    NotNull(destination, "the destination");
    NotNull(source, "the source");
  }
  return [=] {
    for (size_t row = 0; row < rows; ++row) {
      ProgramDevice().Copy(static_cast<std::byte*>(destination) + row * destination_pitch,
                           static_cast<const std::byte*>(source) + row * source_pitch, width);
    }
  };
}

auto CheckedFill(void* destination, size_t room, int32_t value, size_t count) {
  CheckDestination(destination, room, count);
  return [=] {
    if (count > 0) ProgramDevice().Fill(destination, value, count);
  };
}

}  // namespace

void* GiveToProgram(std::shared_ptr<std::byte> memory) {
  void* address = memory.get();
  Handles<Allocation>::All().emplace(address, Allocation{std::move(memory)});
  return address;
}

}  // namespace rt2::acl

using namespace rt2::acl;

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return Locked([&] { AllocateOn(rt2::CpuDevice(), hostPtr, size); });
}

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy /*policy*/) {
  return Locked([&] { AllocateOn(ProgramDevice(), devPtr, size); });
}

aclError aclrtMallocAlign32(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return aclrtMalloc(devPtr, std::max(size, (size + 31) / 32 * 32), policy);
}

aclError aclrtMallocCached(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return aclrtMalloc(devPtr, size, policy);
}

aclError aclrtMemFlush(void* devPtr, size_t size) {
  return Guarded([&] { CheckDestination(devPtr, size, size); });
}

aclError aclrtMemInvalidate(void* devPtr, size_t size) { return aclrtMemFlush(devPtr, size); }

aclError aclrtGetMemInfo(aclrtMemAttr /*attr*/, size_t* free, size_t* total) {
  return Guarded([&] {
    const rt2::DeviceMemory memory = ProgramDevice().Memory();
    *NotNull(free, "free") = memory.free;
    *NotNull(total, "total") = memory.total;
  });
}

// A task that uses freed memory fails on an NPU, but here it would take the process with it.
aclError aclrtFreeHost(void* hostPtr) {
  return Locked([&] {
    Allocation freed = Handles<Allocation>::Remove(NotNull(hostPtr, "the memory to free"));
    Ledger::Instance().Keep(std::move(freed.memory), freed.last_task_before);
  });
}

aclError aclrtFree(void* devPtr) { return aclrtFreeHost(devPtr); }

aclError acldvppMalloc(void** devPtr, size_t size) {
  return aclrtMalloc(devPtr, size, ACL_MEM_MALLOC_HUGE_FIRST);
}

aclError acldvppFree(void* devPtr) { return aclrtFree(devPtr); }

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return Guarded([&] { CheckedFill(devPtr, maxCount, value, count)(); });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream) {
  return Locked([&] { StreamOf(stream)->Enqueue(CheckedFill(devPtr, maxCount, value, count)); });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind /*kind*/) {
  return Guarded([&] { CheckedCopy(dst, destMax, src, count)(); });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind /*kind*/, aclrtStream stream) {
  return Locked([&] { StreamOf(stream)->Enqueue(CheckedCopy(dst, destMax, src, count)); });
}

aclError aclrtMemcpy2d(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                       size_t height, aclrtMemcpyKind /*kind*/) {
  return Guarded([&] { CheckedRowCopy(dst, dpitch, src, spitch, width, height)(); });
}

aclError aclrtMemcpy2dAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                            size_t height, aclrtMemcpyKind /*kind*/, aclrtStream stream) {
  return Locked(
      [&] { StreamOf(stream)->Enqueue(CheckedRowCopy(dst, dpitch, src, spitch, width, height)); });
}
