// The objects that a program holds handles to. A handle is a serial number, never an address and
// never reused, so a null, stale or foreign one is always noticed. Callers hold HandleMutex.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "runtime_rt2/acl/status.h"

namespace rt2::acl {

inline uintptr_t NextSerial() {
  static uintptr_t serial = 0;
  return serial += alignof(std::max_align_t);
}

// Object has the members kName and kBadHandle, the error code.
template <class Object>
class Handles {
 public:
  template <class Handle>
  static Handle* Add(Object object) {
    auto* handle = reinterpret_cast<Handle*>(NextSerial());
    All().emplace(handle, std::move(object));
    return handle;
  }

  static Object& Get(const void* handle) {
    const auto found = All().find(handle);
    if (found == All().end()) {
      throw Refusal(Object::kBadHandle, "the {} is {}", Object::kName,
                    handle == nullptr ? "NULL" : "destroyed, or was never created");
    }
    return found->second;
  }

  static Object Remove(const void* handle) {
    Object object = std::move(Get(handle));
    All().erase(handle);
    return object;
  }

  // Never destroyed, as streams and the program's own destructors may use it at exit.
  static std::unordered_map<const void*, Object>& All() {
    static auto& objects = *new std::unordered_map<const void*, Object>();
    return objects;
  }
};

}  // namespace rt2::acl
