// The vocabulary of expansions: values that read like NumPy's arrays. Each operation adds nodes to
// the expansion's graph at once, and every error names the node that is being expanded.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ops/builder.h"

namespace ge::composite {

class Array;
class ArrayLike;
using Arrays = std::vector<Array>;
using rt2::Code;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A negative axis counts from the end.
class Array {
 public:
  Array() = default;  // An absent input.
  Array(Expansion& op, Value* value) : op_(&op), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Expansion& op() const { return *op_; }
  Value* value() const { return value_; }
  DataType dtype() const { return value_->dtype(); }
  const Dims& dims() const { return value_->dims(); }
  Dims dims(int64_t first, int64_t end) const;
  int64_t rank() const { return std::ssize(dims()); }
  int64_t axis(int64_t axis) const;  // From 0, and checked.
  Expr dim(int64_t axis) const { return dims()[this->axis(axis)]; }
  int64_t fixed_dim(int64_t axis) const;  // Throws NotYetKnown if it is open.
  Expr count() const { return Product(dims()); }

  Array Like(const ArrayLike& number) const;  // In this array's type.
  Array As(DataType dtype) const;
  Array Widened() const;   // 16-bit floats as float32.
  Array AsFloats() const;  // Also integers, as float64 if float32 would round them.
  // Rounded, and limited to an integer type or to fewer `bits` of it. A float type is just a cast.
  Array Saturated(DataType dtype, int64_t bits = 0) const;
  Dims ReadInts() const;
  Expr ReadInt() const;

  Array Reshape(const Dims& dims) const;
  Array Flatten() const { return Reshape({count()}); }
  Array Scalar() const { return Reshape({}); }
  Array Unsqueeze(int64_t axis) const;
  // These replace one axis by several, and the axes from `first` up to `end` by one.
  Array SplitAxis(int64_t axis, const Dims& sizes) const;
  Array MergeAxes(int64_t first, int64_t end) const;
  // With axes of size 1 added, so that its first axis lines up with `axis` of that rank.
  Array Along(int64_t axis, int64_t rank) const;
  Array Transpose(const Ints& perm) const;
  Array MoveAxis(int64_t from, int64_t to) const;
  Array Transposed() const { return MoveAxis(-1, -2); }
  Array BroadcastTo(const Dims& dims) const;
  Array RepeatEach(int64_t axis, Expr times) const;  // a, a, b, b

  Array Slice(int64_t axis, Expr start, Expr size, Expr step = 1) const;
  Array At(int64_t axis, Expr index) const;  // Without that axis.
  Array Reversed(int64_t axis) const;
  Array Pad(int64_t axis, Expr before, Expr after, const ArrayLike& fill) const;  // Negative crops.
  Array Gather(int64_t axis, Array indices) const;
  Array GatherElements(int64_t axis, Array indices) const;

  // All keep the axes, with a size of 1.
  Array Sum(const Ints& axes) const { return Reduce("ReduceSum", axes); }
  Array Mean(const Ints& axes) const { return Reduce("ReduceMean", axes); }
  Array Amax(const Ints& axes) const { return Reduce("ReduceMax", axes); }
  Array Without(const Ints& axes) const;  // Drops axes of size 1.

 private:
  Array Reduce(std::string type, const Ints& axes) const;
  Array With(Value* value) const { return {*op_, value}; }

  Expansion* op_ = nullptr;
  Value* value_ = nullptr;
};

// An array, or a number or size that takes the type of the array that it meets.
class ArrayLike {
 public:
  ArrayLike(Array array) : held_(array) {}
  ArrayLike(double number) : held_(number) {}
  ArrayLike(Expr size) : held_(size) {}
  ArrayLike(std::integral auto number) : held_(Expr(static_cast<int64_t>(number))) {}

  const Array* array() const { return std::get_if<Array>(&held_); }
  Array ToArray(Expansion& op, DataType dtype) const;  // Casts an array too.

 private:
  std::variant<Array, double, Expr> held_;
};

// Any op, composites included. At least one operand is an array.
Arrays ApplyAll(std::string type, const std::vector<ArrayLike>& operands, Attrs attrs = {});
Array Apply(std::string type, const std::vector<ArrayLike>& operands, Attrs attrs = {});

Array operator+(const ArrayLike& a, const ArrayLike& b);
Array operator-(const ArrayLike& a, const ArrayLike& b);
Array operator*(const ArrayLike& a, const ArrayLike& b);
Array operator/(const ArrayLike& a, const ArrayLike& b);  // Integers round towards zero.
Array operator%(const ArrayLike& a, const ArrayLike& b);  // With the sign of b.
Array operator<(const ArrayLike& a, const ArrayLike& b);
Array operator<=(const ArrayLike& a, const ArrayLike& b);
Array operator>(const ArrayLike& a, const ArrayLike& b);
Array operator>=(const ArrayLike& a, const ArrayLike& b);
Array operator&(Array a, Array b);  // These three are logical.
Array operator|(Array a, Array b);
Array operator~(Array x);
Array operator-(Array x);
Array Equals(const ArrayLike& a, const ArrayLike& b);
Array Maximum(const ArrayLike& a, const ArrayLike& b);
Array Minimum(const ArrayLike& a, const ArrayLike& b);
Array Clamp(Array x, const ArrayLike& low, const ArrayLike& high);
Array Pow(Array x, const ArrayLike& exponent);
Array Where(Array condition, const ArrayLike& then, const ArrayLike& otherwise);
Array MatMul(Array a, Array b);
Array Concat(const Arrays& parts, int64_t axis);
Array Stack(const Arrays& parts, int64_t axis);

Array Abs(Array x);
Array Sqrt(Array x);
Array Exp(Array x);
Array Log(Array x);
Array Tanh(Array x);
Array Sigmoid(Array x);
Array Sin(Array x);
Array Cos(Array x);
Array Floor(Array x);
Array Ceil(Array x);
Array Round(Array x);
Array IsNan(Array x);

Array Scalar(Expansion& op, DataType dtype, const ArrayLike& number);
Array Sizes(Expansion& op, const Dims& values);  // An int64 vector.
Array Iota(Expansion& op, Expr count, DataType dtype = DataType::kInt64);

Ints AxesBetween(int64_t first, int64_t end);
Dims Joined(Dims front, const Dims& back);

}  // namespace ge::composite
