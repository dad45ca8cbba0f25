#include "compiler/ir/tensor.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "compiler/ir/constant_reads.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/half.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

std::atomic<void (*)(const Tensor&)> read_observer = nullptr;

struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};
struct Bool {
  uint8_t byte;
};

template <class Visitor>
void WithStoredType(DataType dtype, Visitor visit) {
  switch (dtype) {
    case DataType::kFloat:
      return visit(float{});
    case DataType::kFloat16:
      return visit(Float16{});
    case DataType::kBfloat16:
      return visit(Bfloat16{});
    case DataType::kDouble:
      return visit(double{});
    case DataType::kInt8:
      return visit(int8_t{});
    case DataType::kInt16:
      return visit(int16_t{});
    case DataType::kInt32:
      return visit(int32_t{});
    case DataType::kInt64:
      return visit(int64_t{});
    case DataType::kUint8:
      return visit(uint8_t{});
    case DataType::kUint16:
      return visit(uint16_t{});
    case DataType::kUint32:
      return visit(uint32_t{});
    case DataType::kUint64:
      return visit(uint64_t{});
    case DataType::kBool:
      return visit(Bool{});
    case DataType::kUndefined:
      break;
  }
  throw Error(Code::kInvalidGraph, "a constant needs a defined element type");
}

// C++ leaves a float outside the integer's range undefined, so it saturates here; NaN becomes 0.
template <class To>
To TruncateToInteger(double value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<To>(value);
}

template <class To, class From>
To Convert(From value) {
  if constexpr (std::is_same_v<From, Float16>) {
    return Convert<To>(rt2::Float16ToFloat(value.bits));
  } else if constexpr (std::is_same_v<From, Bfloat16>) {
    return Convert<To>(rt2::Bfloat16ToFloat(value.bits));
  } else if constexpr (std::is_same_v<From, Bool>) {
    return static_cast<To>(value.byte != 0);
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {rt2::FloatToFloat16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bfloat16>) {
    return {rt2::FloatToBfloat16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return TruncateToInteger<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class Number>
std::vector<std::byte> Encode(DataType dtype, std::span<const Number> values) {
  std::vector<std::byte> bytes(values.size() * SizeOf(dtype));
  WithStoredType(dtype, [&]<class Stored>(Stored stored) {
    for (size_t i = 0; i < values.size(); ++i) {
      stored = Convert<Stored>(values[i]);
      std::memcpy(&bytes[i * sizeof stored], &stored, sizeof stored);
    }
  });
  return bytes;
}

template <class Number>
std::vector<Number> Decode(DataType dtype, std::span<const std::byte> bytes) {
  std::vector<Number> values;
  WithStoredType(dtype, [&]<class Stored>(Stored stored) {
    values.resize(bytes.size() / sizeof stored);
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&stored, &bytes[i * sizeof stored], sizeof stored);
      values[i] = Convert<Number>(stored);
    }
  });
  return values;
}

}  // namespace

int64_t ElementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) {
      throw Error(Code::kInvalidGraph, "no tensor can have the shape [{}]", rt2::Join(shape));
    }
  }
  return count;
}

Tensor::Tensor(DataType dtype, std::vector<int64_t> shape, std::span<const std::byte> bytes,
               std::shared_ptr<const void> owner)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {
  const size_t width = SizeOf(dtype);
  if (width == 0 || bytes.size() % width != 0 || !std::cmp_equal(bytes.size() / width, count())) {
    throw Error(Code::kInvalidGraph, "a {}[{}] constant has {} elements, but holds {} bytes",
                Name(dtype), rt2::Join(shape_), count(), bytes.size());
  }
}

Tensor::Tensor(DataType dtype, std::vector<int64_t> shape, std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  *this = Tensor(dtype, std::move(shape), *owner, owner);
}

Tensor Tensor::FromInts(DataType dtype, std::vector<int64_t> shape,
                        std::span<const int64_t> values) {
  return {dtype, std::move(shape), Encode(dtype, values)};
}

Tensor Tensor::FromFloats(DataType dtype, std::vector<int64_t> shape,
                          std::span<const double> values) {
  return {dtype, std::move(shape), Encode(dtype, values)};
}

std::span<const std::byte> Tensor::bytes() const {
  if (const auto observer = read_observer.load(std::memory_order_relaxed)) observer(*this);
  return bytes_;
}

std::vector<int64_t> Tensor::ToInts() const { return Decode<int64_t>(dtype_, bytes()); }
std::vector<double> Tensor::ToFloats() const { return Decode<double>(dtype_, bytes()); }

Tensor Tensor::Aligned() const {
  const std::span<const std::byte> values = bytes();
  if (values.empty() || reinterpret_cast<uintptr_t>(values.data()) % SizeOf(dtype_) == 0) {
    return *this;
  }
  return Tensor(dtype_, shape_, {values.begin(), values.end()}).WithFormat(format_);
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || format_ != other.format_ || shape_ != other.shape_) return false;
  return bytes_.empty() || identity() == other.identity() ||
         std::memcmp(bytes().data(), other.bytes().data(), byte_size()) == 0;
}

Tensor Tensor::Reshaped(std::vector<int64_t> shape) const {
  return {dtype_, std::move(shape), bytes_, owner_};
}

Tensor Tensor::WithFormat(Format format) const {
  Tensor copy = *this;
  copy.format_ = format;
  return copy;
}

void ObserveConstantReads(void (*observer)(const Tensor&)) { read_observer = observer; }

}  // namespace ge
