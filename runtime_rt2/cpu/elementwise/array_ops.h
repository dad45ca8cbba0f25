// The instructions of an element-wise program, as functions over short arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

namespace fb {
enum class ScalarOp : uint8_t;
}

// A function may read and write up to the next multiple of this many elements.
inline constexpr size_t kArrayBlock = 16;

// Element i is data[i & mask]. A value that is the same everywhere takes only one block.
struct ArrayRef {
  static constexpr size_t kVarying = ~size_t{0};
  static constexpr size_t kUniform = kArrayBlock - 1;

  const void* data;
  size_t mask;

  template <class T>
  const T* at(size_t index) const {
    return static_cast<const T*>(data) + (index & mask);
  }
};

// `result` may be the same array as an operand of the same element size.
using ArrayOp = void (*)(const ArrayRef* operands, void* result, size_t count);

// Values are held in one of five types: float, double, int32 (bool too), int64 and uint64.
DataType HeldAs(DataType dtype);

// Null if values held as `held` have no such op. A comparison gives int32, and Select takes it.
ArrayOp FindArrayOp(fb::ScalarOp op, DataType held);

// The op on elements of one byte as they are stored, or null if they must be widened for it.
ArrayOp FindByteOp(fb::ScalarOp op, DataType dtype);

// One of the two types is HeldAs the other, or both are among the five, or `to` is bool.
ArrayOp FindConversion(DataType from, DataType to);

// The vector forms of the most used ones. They return null for the others.
struct VectorArrayOps {
  ArrayOp (*find_float_op)(fb::ScalarOp op);
  ArrayOp (*find_conversion)(DataType from, DataType to);
  ArrayOp product_plus;  // a * b + c for floats. The product is rounded, as if by Mul.
  ArrayOp silu;          // a * sigmoid(a)
  ArrayOp clamped;       // min(max(a, b), c)
  // The two halves of a quantiser.
  ArrayOp rounded_quotient;       // round(a / b)
  ArrayOp rounded_quotient_plus;  // round(round(a / b) + c)
  ArrayOp clamped_byte;           // min(max(a, b), c) as int32, and then as uint8 or int8
};
RT2_DECLARE_PER_TARGET(VectorArrayOps, kVectorArrayOps)

struct LoopArrayOps {
  ArrayOp (*find_op)(fb::ScalarOp op, DataType held);
  ArrayOp (*find_byte_op)(fb::ScalarOp op, DataType dtype);
  ArrayOp (*find_conversion)(DataType from, DataType to);
};
RT2_DECLARE_PER_TARGET(LoopArrayOps, kLoopArrayOps)

}  // namespace rt2
