// Between Python's objects and addresses. Programs are careless about how long either lasts, and
// get away with it on Huawei's allocators, so both are kept here for somewhat longer.
#include <acl/ops/acl_dvpp.h>
#include <pybind11/numpy.h>

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>

#include "python/acl/bindings.h"
#include "python/acl/calls.h"
#include "runtime_rt2/base/text.h"

namespace ge::pyacl {
namespace {

// The tables in this file are guarded by the GIL, and never destroyed, as exit does not hold it.

struct Lent {
  py::object owner;
  std::span<const char> bytes;

  bool Holds(const void* address) const {
    return std::less_equal<const void*>()(bytes.data(), address) &&
           std::less<const void*>()(address, bytes.data() + bytes.size());
  }
};

std::deque<Lent>& RecentlyLent() {
  static auto& lent = *new std::deque<Lent>();
  return lent;
}

// For `bytes_to_ptr(array.tobytes())`, whose bytes would be gone before their address is used.
void KeepAWhile(Lent newest) {
  constexpr size_t kMostObjects = 32, kMostBytes = size_t{256} << 20;
  static size_t kept_bytes = 0;
  std::deque<Lent>& kept = RecentlyLent();
  const size_t bytes = newest.bytes.size();
  kept.push_back(std::move(newest));
  kept_bytes += bytes;
  while (kept.size() > kMostObjects || (kept.size() > 1 && kept_bytes - bytes > kMostBytes)) {
    const Lent oldest = std::move(kept.front());  // Its destructor may run any Python code.
    kept.pop_front();
    kept_bytes -= oldest.bytes.size();
  }
}

// The object that lies at `address`, if it was lent lately.
Lent LentAt(const void* address) {
  for (const Lent& lent : RecentlyLent()) {
    if (lent.Holds(address)) return lent;
  }
  return {};
}

// An object that a stream has yet to read or write lasts until the stream has passed `done`.
struct Queued {
  py::object owner;
  aclrtEvent done;
};

std::deque<Queued>& QueuedObjects() {
  static auto& queued = *new std::deque<Queued>();
  return queued;
}

void DropCopied() {
  std::deque<Queued>& queued = QueuedObjects();
  while (!queued.empty()) {
    aclrtEventRecordedStatus status = ACL_EVENT_RECORDED_STATUS_COMPLETE;
    aclrtQueryEventStatus(queued.front().done, &status);
    if (status != ACL_EVENT_RECORDED_STATUS_COMPLETE) break;
    const Queued oldest = std::move(queued.front());
    queued.pop_front();
    aclrtDestroyEvent(oldest.done);
  }
}

void KeepUntilCopied(py::object owner, aclrtStream stream) {
  DropCopied();
  aclrtEvent done = nullptr;
  aclrtCreateEvent(&done);
  aclrtRecordEvent(done, stream);
  QueuedObjects().push_back({std::move(owner), done});
}

aclError WaitAndDrop(const std::function<aclError()>& wait) {
  const aclError status = Perform(Duration::kLong, wait);
  DropCopied();
  return status;
}

aclError SynchronizeDevice() { return WaitAndDrop(aclrtSynchronizeDevice); }

aclError SynchronizeStream(aclrtStream stream) {
  return WaitAndDrop([=] { return aclrtSynchronizeStream(stream); });
}

aclError MemcpyAsync(void* to, size_t room, const void* from, size_t count, aclrtMemcpyKind kind,
                     aclrtStream stream) {
  const aclError status = aclrtMemcpyAsync(to, room, from, count, kind, stream);
  if (status != ACL_SUCCESS) return status;
  for (py::object owner : {LentAt(to).owner, LentAt(from).owner}) {
    if (owner) KeepUntilCopied(std::move(owner), stream);
  }
  return status;
}

// A data buffer keeps the object that it points into.
void KeepFor(const aclDataBuffer* buffer, const void* data) {
  static auto& kept = *new std::unordered_map<const aclDataBuffer*, Lent>();
  auto former = kept.extract(buffer);  // Dropped last: that may run any Python code.
  if (former && former.mapped().Holds(data)) {
    kept.insert(std::move(former));
  } else if (Lent lent = LentAt(data); lent.owner) {
    kept.emplace(buffer, std::move(lent));
  }
}

aclDataBuffer* CreateDataBuffer(void* data, size_t size) {
  aclDataBuffer* buffer = aclCreateDataBuffer(data, size);
  if (buffer != nullptr) KeepFor(buffer, data);
  return buffer;
}

aclError UpdateDataBuffer(aclDataBuffer* buffer, void* data, size_t size) {
  const aclError status = aclUpdateDataBuffer(buffer, data, size);
  if (status == ACL_SUCCESS) KeepFor(buffer, data);
  return status;
}

aclError DestroyDataBuffer(const aclDataBuffer* buffer) {
  const aclError status = aclDestroyDataBuffer(buffer);
  KeepFor(buffer, nullptr);
  return status;
}

py::object AddressOf(const py::object& owner) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(owner.ptr(), &buffer, PyBUF_STRIDES) != 0) throw py::error_already_set();
  const bool dense = PyBuffer_IsContiguous(&buffer, 'C') != 0;
  void* const address = buffer.buf;
  const size_t bytes = buffer.len;
  PyBuffer_Release(&buffer);
  if (!dense) {
    throw py::value_error("the array is not contiguous; use acl.util.numpy_contiguous_to_ptr");
  }
  KeepAWhile({owner, {static_cast<const char*>(address), bytes}});
  return ToPython(address);
}

// Memory that arrays are views of. Freeing it takes effect when the last of them has gone.
struct Viewed {
  size_t views = 0;
  aclError (*pending_free)(void*) = nullptr;
};

std::unordered_map<void*, Viewed>& ViewedMemory() {
  static auto& memory = *new std::unordered_map<void*, Viewed>();
  return memory;
}

void EndView(void* address) {
  if (--ViewedMemory().at(address).views > 0) return;
  if (const auto free = ViewedMemory().extract(address).mapped().pending_free) free(address);
}

template <aclError (*kFree)(void*)>
aclError FreeAfterViews(void* address) {
  const auto found = ViewedMemory().find(address);
  if (found == ViewedMemory().end()) return kFree(address);
  return std::exchange(found->second.pending_free, kFree) == nullptr ? ACL_SUCCESS
                                                                     : ACL_ERROR_RT_PARAM_INVALID;
}

// ACL's memory is on a GPU when the run mode is ACL_HOST, but programs then read only host memory.
char* Readable(py::handle address) {
  auto* pointer = FromPython<char*>(address);
  if (pointer == nullptr) throw py::value_error("the address is 0");
  return pointer;
}

py::bytes BytesAt(py::handle address, py::handle size) {
  const auto count = FromPython<py::ssize_t>(size);
  if (count < 0) throw py::value_error(rt2::Text("the size is {}", count));
  return count == 0 ? py::bytes() : py::bytes(Readable(address), count);
}

py::array ArrayAt(py::handle address, py::handle shape, py::handle type_number) {
  const py::dtype dtype(FromPython<int>(type_number));
  if (std::string_view("biufc").find(dtype.kind()) == std::string_view::npos) {
    throw py::value_error(rt2::Text("NumPy's type {} is not one of numbers", dtype.num()));
  }
  std::vector<int64_t> dims = DimsFromPython(shape);
  void* const data = Readable(address);
  const py::capsule owner(data, EndView);
  ++ViewedMemory()[data].views;
  return {dtype, std::move(dims), data, owner};
}

}  // namespace

void BindAddresses(Modules& modules) {
  modules.util.def("bytes_to_ptr", AddressOf);
  modules.util.def("numpy_to_ptr", AddressOf);
  modules.util.def("ptr_to_bytes", BytesAt);
  modules.util.def("ptr_to_numpy", ArrayAt);
  Define(modules.base, "create_data_buffer", CreateDataBuffer);
  Define(modules.base, "update_data_buffer", UpdateDataBuffer);
  Define(modules.base, "destroy_data_buffer", DestroyDataBuffer);
  Define(modules.rt, "memcpy_async", MemcpyAsync);
  Define(modules.rt, "synchronize_device", SynchronizeDevice);
  Define(modules.rt, "synchronize_stream", SynchronizeStream);
  Define(modules.rt, "free", FreeAfterViews<aclrtFree>);
  Define(modules.rt, "free_host", FreeAfterViews<aclrtFreeHost>);
  Define(modules.media, "dvpp_free", FreeAfterViews<acldvppFree>);
}

}  // namespace ge::pyacl
