#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compiler/ir/format.h"
#include "runtime_rt2/base/data_type.h"

namespace ge {

using rt2::DataType;

// Throws if a size is negative or the product overflows.
int64_t ElementCount(std::span<const int64_t> shape);

// An immutable constant in row-major order. Copies share the bytes, which may be a view of a mapped
// model file and need not be aligned.
class Tensor {
 public:
  Tensor() = default;
  // `owner` keeps `bytes` alive. Throws if their count does not fit the type and shape.
  Tensor(DataType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
         std::shared_ptr<const void> owner);
  Tensor(DataType dtype, std::vector<int64_t> shape, std::vector<std::byte> bytes);

  // Both convert to `dtype` as a cast does.
  static Tensor FromInts(DataType dtype, std::vector<int64_t> shape,
                         std::span<const int64_t> values);
  static Tensor FromFloats(DataType dtype, std::vector<int64_t> shape,
                           std::span<const double> values);

  DataType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  Format format() const { return format_; }
  int64_t count() const { return ElementCount(shape_); }
  size_t byte_size() const { return bytes_.size(); }
  // Equal for tensors that share their bytes. Asking is no read.
  const void* identity() const { return bytes_.data(); }

  // These look at the values, which the cache hears of: see constant_reads.h.
  std::span<const std::byte> bytes() const;
  std::vector<int64_t> ToInts() const;
  std::vector<double> ToFloats() const;
  Tensor Aligned() const;                      // To its element size; copies only if it must.
  bool operator==(const Tensor& other) const;  // Bit for bit.

  Tensor Reshaped(std::vector<int64_t> shape) const;
  Tensor WithFormat(Format format) const;

 private:
  DataType dtype_ = DataType::kUndefined;
  Format format_ = Format::kNd;
  std::vector<int64_t> shape_;
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace ge
