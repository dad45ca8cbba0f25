#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime_rt2/device/device.h"

namespace rt2 {

// A block of a device's memory that can grow. A large one on the host is a mapping of its own, so
// it grows with no copy, and what has not been written yet takes no memory.
class StateMemory {
 public:
  std::byte* address() const { return mapping_ ? mapping_.get() : allocation_.get(); }

  // Makes room for `bytes`, and keeps the first `kept` as the work in `stream` leaves them. The
  // address may change. If it throws, nothing has.
  void Reserve(Device& device, Stream& stream, int64_t bytes, int64_t kept);

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* address) const;
  };

  void Map(int64_t capacity, int64_t kept);

  std::shared_ptr<std::byte> allocation_;
  std::unique_ptr<std::byte, Unmap> mapping_;
  int64_t capacity_ = 0;
};

}  // namespace rt2
