// Objects whose addresses a program has taken. Programs pass `bytes_to_ptr(array.tobytes())`, whose
// bytes would be gone before their address is used, and get away with it on Huawei's allocators.
//
// Each such object has a loan. The latest lendings and the data buffers that point into the object
// hold references to that. When the last has gone, the object still waits for the tasks that were
// queued during the loan, so no asynchronous call needs to know which memory it touches.
#include <acl/omkit.h>

#include <atomic>
#include <bit>
#include <deque>
#include <map>
#include <unordered_map>
#include <utility>

#include "python/acl/bindings.h"
#include "python/acl/calls.h"

namespace ge::pyacl {
namespace {

struct Loan;
using LoansByStart = std::multimap<uintptr_t, const Loan*>;

struct Loan {
  py::object owner;
  size_t bytes;
  uint64_t serial;
  uint64_t last_task_before = omkitRtLastTask();
  py::handle capsule;  // It owns this, and its references are the loan's.
  LoansByStart::iterator place;
  Loan* next_returned = nullptr;
};

// Streams add to this list without the GIL, and without a lock that a forked child could inherit.
std::atomic<Loan*> returned = nullptr;

// Guarded by the GIL, and never destroyed, as exit does not hold that. Dropping an owner may run
// any Python code, so only DropReturned does.
struct Tables {
  // By the bit width of their size, which bounds the search among loans that overlap.
  std::map<int, LoansByStart> loans;
  uint64_t last_serial = 0;
  std::deque<py::capsule> latest;
  size_t latest_bytes = 0;
  std::unordered_map<const aclDataBuffer*, py::object> buffers;
};

Tables& tables = *new Tables;  // NOLINT(bugprone-throwing-static-initialization)

void Return(void* pointer) {
  auto* loan = static_cast<Loan*>(pointer);
  while (!returned.compare_exchange_weak(loan->next_returned, loan)) continue;
}

void DropReturned() {
  for (const Loan* loan = returned.exchange(nullptr); loan != nullptr;)
    delete std::exchange(loan, loan->next_returned);
}

void EndLoan(void* pointer) {
  auto* loan = static_cast<Loan*>(pointer);
  tables.loans[std::bit_width(loan->bytes)].erase(loan->place);
  omkitRtReleaseAfterTasks(loan->last_task_before, Return, loan);
}

py::capsule BeginLoan(py::object owner, const void* start, size_t bytes) {
  auto* loan = new Loan{std::move(owner), bytes, ++tables.last_serial};
  loan->place =
      tables.loans[std::bit_width(bytes)].emplace(reinterpret_cast<uintptr_t>(start), loan);
  py::capsule capsule(loan, EndLoan);
  loan->capsule = capsule;
  return capsule;
}

// Null if nothing is lent there. Of several, an older one may be a view of memory that was freed.
py::object LoanAt(const void* pointer) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const Loan* newest = nullptr;
  for (const auto& [width, loans] : tables.loans) {
    for (auto at = loans.upper_bound(address); at != loans.begin();) {
      const auto [start, loan] = *--at;
      if (std::cmp_greater(std::bit_width(address - start), width)) break;
      if (address - start >= loan->bytes) continue;
      if (newest == nullptr || loan->serial > newest->serial) newest = loan;
      break;
    }
  }
  return newest != nullptr ? py::reinterpret_borrow<py::object>(newest->capsule) : py::object();
}

void KeepAmongLatest(const py::capsule& loan) {
  constexpr size_t kMostObjects = 32, kMostBytes = size_t{256} << 20;
  const auto bytes_of = [](const py::capsule& each) { return each.get_pointer<Loan>()->bytes; };
  while (tables.latest.size() >= kMostObjects || tables.latest_bytes > kMostBytes) {
    tables.latest_bytes -= bytes_of(tables.latest.front());
    tables.latest.pop_front();
  }
  tables.latest.push_back(loan);
  tables.latest_bytes += bytes_of(loan);
  // Other threads may lend any number before this one has used its address.
  const py::handle of_thread = PyThreadState_GetDict();
  of_thread["acl.loan"] = loan;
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
  KeepAmongLatest(BeginLoan(owner, address, bytes));
  DropReturned();
  return ToPython(address);
}

void NoteTarget(const aclDataBuffer* buffer, const void* data) {
  if (py::object loan = LoanAt(data)) {
    tables.buffers[buffer] = std::move(loan);
  } else {
    tables.buffers.erase(buffer);
  }
  DropReturned();
}

aclDataBuffer* CreateDataBuffer(void* data, size_t size) {
  aclDataBuffer* buffer = aclCreateDataBuffer(data, size);
  if (buffer != nullptr) NoteTarget(buffer, data);
  return buffer;
}

aclError UpdateDataBuffer(aclDataBuffer* buffer, void* data, size_t size) {
  const aclError status = aclUpdateDataBuffer(buffer, data, size);
  if (status == ACL_SUCCESS) NoteTarget(buffer, data);
  return status;
}

aclError DestroyDataBuffer(const aclDataBuffer* buffer) {
  const aclError status = aclDestroyDataBuffer(buffer);
  NoteTarget(buffer, nullptr);
  return status;
}

// Only so that memory comes back early: any other call here would drop the same.
template <auto kWait, class... Arguments>
aclError WaitAndDrop(Arguments... arguments) {
  const aclError status = Perform(Duration::kLong, [=] { return kWait(arguments...); });
  DropReturned();
  return status;
}

}  // namespace

void BindLending(Modules& modules) {
  modules.util.def("bytes_to_ptr", AddressOf);
  modules.util.def("numpy_to_ptr", AddressOf);
  Define(modules.base, "create_data_buffer", CreateDataBuffer);
  Define(modules.base, "update_data_buffer", UpdateDataBuffer);
  Define(modules.base, "destroy_data_buffer", DestroyDataBuffer);
  Define(modules.rt, "synchronize_device", +[] { return WaitAndDrop<aclrtSynchronizeDevice>(); });
  Define(
      modules.rt, "synchronize_stream",
      +[](aclrtStream stream) { return WaitAndDrop<aclrtSynchronizeStream>(stream); });
}

}  // namespace ge::pyacl
