// What a model takes and returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime_rt2/base/data_type.h"

namespace rt2 {

struct DimInfo {
  int64_t min = 0;
  int64_t max = -1;  // -1: no bound.
  std::string name;

  int64_t size() const { return min == max ? min : -1; }
};

struct TensorInfo {
  std::string name;
  DataType dtype = DataType::kUndefined;
  std::vector<DimInfo> dims;

  // Such as "float32[batch, 3, 32~640, ?]".
  std::string TypeText() const;
};

// Dense, row-major and aligned for its type. It owns nothing. Here and in an OutputAllocator, the
// memory may be the host's or that of the model's device.
struct TensorView {
  DataType dtype = DataType::kUndefined;
  std::span<const int64_t> dims;
  const void* data = nullptr;
};

struct Tensor {
  DataType dtype = DataType::kUndefined;
  std::vector<int64_t> dims;
  std::shared_ptr<std::byte> data;
  size_t byte_size = 0;

  TensorView view() const { return {dtype, dims, data.get()}; }
  template <class T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(data.get()), byte_size / sizeof(T)};
  }
};

// Lets the caller place outputs in its own memory, which must not overlap an input.
class OutputAllocator {
 public:
  virtual ~OutputAllocator() = default;
  // Called once for each output, on the thread that called Run. It may throw.
  virtual void* Allocate(size_t output, std::span<const int64_t> dims, size_t bytes) = 0;
};

}  // namespace rt2
