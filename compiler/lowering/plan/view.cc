#include "compiler/lowering/plan/view.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

constexpr int64_t kTypicalSize = 32;

// Neighbouring axes that step through memory as one.
struct Run {
  Expr size;
  Expr stride;
};

std::vector<Run> RunsFromInnermost(const View& view) {
  std::vector<Run> runs;
  for (size_t axis = view.rank(); axis-- > 0;) {
    if (view.dims[axis] == 1) continue;
    if (!runs.empty() && view.strides[axis] == runs.back().size * runs.back().stride) {
      runs.back().size = runs.back().size * view.dims[axis];
    } else {
      runs.push_back({view.dims[axis], view.strides[axis]});
    }
  }
  if (runs.empty()) runs.push_back({1, 1});
  return runs;
}

Dims DenseStrides(const Dims& dims, const AxisOrder& order) {
  Dims strides(dims.size());
  Expr stride = 1;
  for (size_t place = dims.size(); place-- > 0;) {
    const size_t axis = order.empty() ? place : order[place];
    strides[axis] = stride;
    stride = stride * dims[axis];
  }
  return strides;
}

bool SameStrides(const View& view, const Dims& strides) {
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.dims[axis] != 1 && view.strides[axis] != strides[axis]) return false;
  }
  return true;
}

}  // namespace

View View::Dense(BufferId buffer, DataType dtype, Dims dims, const AxisOrder& order) {
  Dims strides = DenseStrides(dims, order);
  return {buffer, dtype, 0, std::move(dims), std::move(strides)};
}

View View::Encoded(BufferId buffer, DataType dtype, Dims dims, rt2::Encoding encoding) {
  if (encoding == rt2::Encoding::kPlain) return Dense(buffer, dtype, std::move(dims));
  Dims strides(dims.size(), 0);
  return {buffer, dtype, 0, std::move(dims), std::move(strides), encoding};
}

Expr View::ByteCount() const { return Product(dims) * static_cast<int64_t>(SizeOf(dtype)); }

bool View::IsDense(const AxisOrder& order) const {
  return SameStrides(*this, DenseStrides(dims, order));
}

bool View::SameElements(const View& other) const {
  return buffer == other.buffer && dtype == other.dtype && offset == other.offset &&
         dims == other.dims && SameStrides(*this, other.strides);
}

AxisOrder View::Order() const {
  // An axis that does not move through memory keeps its place.
  AxisOrder moving;
  Ints distances(rank());
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (dims[axis] == 1 || strides[axis] == 0) continue;
    moving.push_back(axis);
    distances[axis] = std::abs(Estimate(strides[axis]));
  }
  AxisOrder sorted = moving;
  std::ranges::stable_sort(sorted, std::greater(), [&](size_t axis) { return distances[axis]; });
  AxisOrder order = RowMajor(rank());
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

View View::Transposed(const AxisOrder& permutation) const {
  View view = *this;
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    view.dims[axis] = dims[permutation[axis]];
    view.strides[axis] = strides[permutation[axis]];
  }
  return view;
}

View View::BroadcastTo(const Dims& target) const {
  View view = {buffer, dtype, offset, target, Dims(target.size(), 0)};
  const size_t added = target.size() - rank();
  for (size_t axis = 0; axis < rank(); ++axis) {
    const bool same = dims[axis] == target[added + axis];
    view.strides[added + axis] =
        same ? strides[axis] : Select(Equal(dims[axis], 1), 0, strides[axis]);
  }
  return view;
}

View View::Sliced(size_t axis, Expr start, Expr size, Expr step) const {
  View view = *this;
  view.offset = offset + (start * strides[axis]);
  view.dims[axis] = size;
  // Any step goes with a single element, even one whose stride would overflow.
  const bool modest = step.bounds().min >= INT32_MIN && step.bounds().max <= INT32_MAX;
  view.strides[axis] = strides[axis] * (modest ? step : Select(Less(1, size), step, 1));
  return view;
}

View View::At(size_t axis, Expr index) const {
  View view = Sliced(axis, index, 1);
  view.dims.erase(view.dims.begin() + static_cast<ptrdiff_t>(axis));
  view.strides.erase(view.strides.begin() + static_cast<ptrdiff_t>(axis));
  return view;
}

View View::WithAxis(size_t position, Expr size, Expr stride) const {
  View view = *this;
  view.dims.insert(view.dims.begin() + static_cast<ptrdiff_t>(position), size);
  view.strides.insert(view.strides.begin() + static_cast<ptrdiff_t>(position), stride);
  return view;
}

std::optional<View> View::Reshaped(const Dims& target) const {
  // Each run must be covered by whole axes of the target. The outermost takes those that are left,
  // since the element counts are equal.
  const std::vector<Run> runs = RunsFromInnermost(*this);
  View view = {buffer, dtype, offset, target, Dims(target.size())};
  size_t run = 0;
  Expr covered = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    view.strides[axis] = runs[run].stride * covered;
    covered = covered * target[axis];
    if (run + 1 < runs.size() && covered == runs[run].size) {
      ++run;
      covered = 1;
    }
  }
  return run + 1 == runs.size() ? std::optional(view) : std::nullopt;
}

AxisOrder ChannelsLast(size_t rank) {
  AxisOrder order = RowMajor(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder Inverse(const AxisOrder& permutation) {
  AxisOrder inverse(permutation.size());
  for (size_t axis = 0; axis < permutation.size(); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

int64_t Estimate(Expr expr) {
  if (expr.is_constant()) return *expr.constant();
  if (expr.kind() == Expr::Kind::kSymbol) {
    return std::clamp(kTypicalSize, expr.bounds().min, expr.bounds().max);
  }
  // A size may be built on those of all the nodes before it. Expressions are never freed.
  thread_local std::unordered_map<Expr, int64_t, ExprHash> estimates;
  if (const auto found = estimates.find(expr); found != estimates.end()) return found->second;
  Dims operands;
  for (const Expr operand : expr.operands()) operands.emplace_back(Estimate(operand));
  try {
    return estimates[expr] = std::max(*Combine(expr.kind(), operands).constant(), -INT64_MAX);
  } catch (const rt2::Error&) {
    return estimates[expr] = INT64_MAX;  // It overflowed.
  }
}

}  // namespace ge
