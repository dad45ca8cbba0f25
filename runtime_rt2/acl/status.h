// Where exceptions become ACL's error codes.
#pragma once

#include <acl/acl.h>

#include <exception>
#include <mutex>
#include <string_view>

#include "runtime_rt2/base/error.h"

namespace rt2::acl {

// An Error that knows its ACL code.
class Refusal : public Error {
 public:
  template <class... Args>
  Refusal(aclError status, fmt::format_string<const Args&...> pattern, const Args&... args)
      : Error(Code::kInvalidArgument, pattern, args...), status_(status) {}

  aclError status() const { return status_; }

 private:
  aclError status_;
};

// For use in a catch block. It keeps the message for aclGetRecentErrMsg.
aclError RememberException() noexcept;

// Guards the handle tables and the objects in them. It is never held while a model loads or runs,
// or while anything waits.
std::mutex& HandleMutex();

// Every entry point runs its body through one of these three.
template <class Body>
aclError Guarded(const Body& body) noexcept {
  try {
    body();
    return ACL_SUCCESS;
  } catch (...) {
    return RememberException();
  }
}

template <class Body>
aclError Locked(const Body& body) noexcept {
  return Guarded([&] {
    const std::lock_guard lock(HandleMutex());
    body();
  });
}

template <class Result, class Body>
Result LockedOr(Result failure, const Body& body) noexcept {
  Result result = failure;
  Locked([&] { result = body(); });
  return result;
}

template <class T>
T* NotNull(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw Refusal(ACL_ERROR_INVALID_PARAM, "{} is NULL", name);
  return pointer;
}

inline void CheckIndex(size_t index, size_t count) {
  if (index >= count)
    throw Refusal(ACL_ERROR_INVALID_PARAM, "index {} is out of range; there are {}", index, count);
}

template <class Items>
auto& ItemAt(Items& items, size_t index) {
  CheckIndex(index, items.size());
  return items[index];
}

}  // namespace rt2::acl
