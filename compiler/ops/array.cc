#include "compiler/ops/array.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/ir/not_yet_known.h"

namespace ge::composite {
namespace {

const Array& FirstArray(const std::vector<ArrayLike>& operands) {
  for (const ArrayLike& operand : operands) {
    if (operand.array() != nullptr && *operand.array()) return *operand.array();
  }
  throw rt2::Error(Code::kInternal, "an expansion computes with numbers alone");
}

}  // namespace

Dims Array::dims(int64_t first, int64_t end) const {
  if (first > end || end > rank()) {
    op_->Fail(Code::kShapeMismatch, "an input of shape {} has too few axes", ToString(dims()));
  }
  return {dims().begin() + first, dims().begin() + end};
}

int64_t Array::axis(int64_t axis) const { return static_cast<int64_t>(op_->Axis(axis, rank())); }

int64_t Array::fixed_dim(int64_t axis) const {
  if (const std::optional<int64_t> size = dim(axis).constant()) return *size;
  throw NotYetKnown(rt2::Text("{}: axis {} of its input {} must be fixed; see --input_shape",
                              op_->node().Label(), axis, ToString(dims())));
}

Array Array::Like(const ArrayLike& number) const { return number.ToArray(*op_, dtype()); }

Array Array::As(DataType dtype) const { return With(op_->builder().Cast(value_, dtype)); }

Array Array::Widened() const {
  return *this && IsFloat(dtype()) && SizeOf(dtype()) == 2 ? As(DataType::kFloat) : *this;
}

Array Array::AsFloats() const {
  if (IsFloat(dtype())) return Widened();
  return As(SizeOf(dtype()) <= 2 ? DataType::kFloat : DataType::kDouble);
}

Array Array::Saturated(DataType dtype, int64_t bits) const {
  if (!IsInteger(dtype)) return As(dtype);
  const double range =
      std::ldexp(1, bits > 0 ? static_cast<int>(bits) : 8 * static_cast<int>(SizeOf(dtype)));
  const double least = IsSignedInteger(dtype) ? -range / 2 : 0;
  return Clamp(Round(*this), least, least + range - 1).As(dtype);
}

Dims Array::ReadInts() const {
  return op_->builder().ReadInts(IsFloat(dtype()) ? As(DataType::kInt64).value_ : value_);
}

Expr Array::ReadInt() const { return Scalar().ReadInts().at(0); }

Array Array::Reshape(const Dims& dims) const { return With(op_->builder().Reshape(value_, dims)); }

Array Array::Unsqueeze(int64_t axis) const {
  Dims result = dims();
  result.insert(result.begin() + static_cast<int64_t>(op_->Axis(axis, rank() + 1)), 1);
  return Reshape(result);
}

Array Array::SplitAxis(int64_t axis, const Dims& sizes) const {
  axis = this->axis(axis);
  return Reshape(Joined(Joined(dims(0, axis), sizes), dims(axis + 1, rank())));
}

Array Array::MergeAxes(int64_t first, int64_t end) const {
  return Reshape(Joined(Joined(dims(0, first), {Product(dims(first, end))}), dims(end, rank())));
}

Array Array::Along(int64_t axis, int64_t rank) const {
  const int64_t after = rank - static_cast<int64_t>(op_->Axis(axis, rank)) - this->rank();
  if (after < 0) {
    op_->Fail(Code::kShapeMismatch, "an input of shape {} has too many axes", ToString(dims()));
  }
  return Reshape(Joined(dims(), Dims(after, 1)));
}

Array Array::Transpose(const Ints& perm) const {
  return With(op_->builder().Transpose(value_, perm));
}

Array Array::MoveAxis(int64_t from, int64_t to) const {
  Ints perm = AxesBetween(0, rank());
  perm.erase(perm.begin() + axis(from));
  perm.insert(perm.begin() + axis(to), axis(from));
  return Transpose(perm);
}

Array Array::BroadcastTo(const Dims& dims) const {
  return With(op_->builder().BroadcastTo(value_, dims));
}

Array Array::RepeatEach(int64_t axis, Expr times) const {
  if (times == 1) return *this;
  axis = this->axis(axis);
  const Array spread = Unsqueeze(axis + 1);
  Dims repeated = spread.dims();
  repeated[axis + 1] = times;
  return spread.BroadcastTo(repeated).MergeAxes(axis, axis + 2);
}

Array Array::Slice(int64_t axis, Expr start, Expr size, Expr step) const {
  return With(op_->builder().Slice(value_, this->axis(axis), start, size, step));
}

Array Array::At(int64_t axis, Expr index) const { return Slice(axis, index, 1).Without({axis}); }

Array Array::Reversed(int64_t axis) const { return Slice(axis, dim(axis) - 1, dim(axis), -1); }

Array Array::Pad(int64_t axis, Expr before, Expr after, const ArrayLike& fill) const {
  const auto border = [&](Expr size) {
    Dims shape = dims();
    shape[this->axis(axis)] = Max(size, 0);
    return Like(fill).BroadcastTo(shape);
  };
  Arrays parts = {*this};
  if (Max(before, 0) != 0) parts.insert(parts.begin(), border(before));
  if (Max(after, 0) != 0) parts.push_back(border(after));
  return Concat(parts, axis).Slice(axis, Max(-before, 0), dim(axis) + before + after);
}

Array Array::Gather(int64_t axis, Array indices) const {
  return Apply("GatherV2", {*this, indices, With(op_->builder().Size(axis))});
}

Array Array::GatherElements(int64_t axis, Array indices) const {
  return Apply("GatherElements", {*this, indices}, {{"dim", axis}});
}

Array Array::Without(const Ints& axes) const {
  const std::vector<size_t> dropped = op_->Axes(axes, rank());
  Dims kept;
  for (size_t axis = 0; axis < dims().size(); ++axis) {
    if (std::ranges::count(dropped, axis) == 0) kept.push_back(dims()[axis]);
  }
  return Reshape(kept);
}

Array Array::Reduce(std::string type, const Ints& axes) const {
  return With(op_->builder().Reduce(std::move(type), value_, axes, true));
}

Array ArrayLike::ToArray(Expansion& op, DataType dtype) const {
  Builder& b = op.builder();
  if (array() != nullptr) return array()->As(dtype);
  if (const double* number = std::get_if<double>(&held_)) return {op, b.Scalar(dtype, *number)};
  const Expr size = std::get<Expr>(held_);
  return {op,
          size.is_constant() ? b.IntScalar(dtype, *size.constant()) : b.Cast(b.Size(size), dtype)};
}

Arrays ApplyAll(std::string type, const std::vector<ArrayLike>& operands, Attrs attrs) {
  const Array& first = FirstArray(operands);
  NodeSpec spec = {.type = std::move(type), .attrs = std::move(attrs)};
  for (const ArrayLike& operand : operands) {
    spec.inputs.push_back(
        (operand.array() != nullptr ? *operand.array() : first.Like(operand)).value());
  }
  Arrays results;
  for (Value* value : first.op().builder().Add(std::move(spec))) {
    results.emplace_back(first.op(), value);
  }
  return results;
}

Array Apply(std::string type, const std::vector<ArrayLike>& operands, Attrs attrs) {
  return ApplyAll(std::move(type), operands, std::move(attrs)).at(0);
}

Array operator+(const ArrayLike& a, const ArrayLike& b) { return Apply("Add", {a, b}); }
Array operator-(const ArrayLike& a, const ArrayLike& b) { return Apply("Sub", {a, b}); }
Array operator*(const ArrayLike& a, const ArrayLike& b) { return Apply("Mul", {a, b}); }
Array operator/(const ArrayLike& a, const ArrayLike& b) { return Apply("RealDiv", {a, b}); }
Array operator%(const ArrayLike& a, const ArrayLike& b) { return Apply("Mod", {a, b}); }
Array operator<(const ArrayLike& a, const ArrayLike& b) { return Apply("Less", {a, b}); }
Array operator<=(const ArrayLike& a, const ArrayLike& b) { return Apply("LessEqual", {a, b}); }
Array operator>(const ArrayLike& a, const ArrayLike& b) { return Apply("Greater", {a, b}); }
Array operator>=(const ArrayLike& a, const ArrayLike& b) { return Apply("GreaterEqual", {a, b}); }
Array operator&(Array a, Array b) { return Apply("LogicalAnd", {a, b}); }
Array operator|(Array a, Array b) { return Apply("LogicalOr", {a, b}); }
Array operator~(Array x) { return Apply("LogicalNot", {x}); }
Array operator-(Array x) { return Apply("Neg", {x}); }
Array Equals(const ArrayLike& a, const ArrayLike& b) { return Apply("Equal", {a, b}); }
Array Maximum(const ArrayLike& a, const ArrayLike& b) { return Apply("Maximum", {a, b}); }
Array Minimum(const ArrayLike& a, const ArrayLike& b) { return Apply("Minimum", {a, b}); }
Array Pow(Array x, const ArrayLike& exponent) { return Apply("Pow", {x, exponent}); }
Array MatMul(Array a, Array b) { return Apply("BatchMatMulV2", {a, b}); }

Array Clamp(Array x, const ArrayLike& low, const ArrayLike& high) {
  return Minimum(Maximum(x, low), high);
}

Array Where(Array condition, const ArrayLike& then, const ArrayLike& otherwise) {
  const Array typed = FirstArray({then, otherwise});
  return Apply("SelectV2", {condition, typed.Like(then), typed.Like(otherwise)});
}

Array Concat(const Arrays& parts, int64_t axis) {
  std::vector<Value*> values;
  for (const Array& part : parts) values.push_back(part.value());
  Expansion& op = parts.at(0).op();
  return {op, op.builder().Concat(std::move(values), parts[0].axis(axis))};
}

Array Stack(const Arrays& parts, int64_t axis) {
  Arrays slices;
  for (const Array& part : parts) slices.push_back(part.Unsqueeze(axis));
  return Concat(slices, axis);
}

Array Abs(Array x) { return Apply("Abs", {x}); }
Array Sqrt(Array x) { return Apply("Sqrt", {x}); }
Array Exp(Array x) { return Apply("Exp", {x}); }
Array Log(Array x) { return Apply("Log", {x}); }
Array Tanh(Array x) { return Apply("Tanh", {x}); }
Array Sigmoid(Array x) { return Apply("Sigmoid", {x}); }
Array Sin(Array x) { return Apply("Sin", {x}); }
Array Cos(Array x) { return Apply("Cos", {x}); }
Array Floor(Array x) { return Apply("Floor", {x}); }
Array Ceil(Array x) { return Apply("Ceil", {x}); }
Array Round(Array x) { return Apply("Round", {x}); }
Array IsNan(Array x) { return Apply("IsNan", {x}); }

Array Scalar(Expansion& op, DataType dtype, const ArrayLike& number) {
  return number.ToArray(op, dtype);
}

Array Sizes(Expansion& op, const Dims& values) { return {op, op.builder().Sizes(values)}; }

Array Iota(Expansion& op, Expr count, DataType dtype) {
  return Array(op, op.builder().Iota(count)).As(dtype);
}

Ints AxesBetween(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Dims Joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace ge::composite
