#include "compiler/lowering/core/axes.h"

#include <numeric>

namespace ge {

AxisOrder RowMajor(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

size_t AxisFromStart(int64_t axis, size_t rank) { return axis < 0 ? axis + rank : axis; }

AxisOrder AxesIn(const Value& axes, size_t rank) {
  AxisOrder list;
  const Dims elements = *axes.elements();
  for (const Expr axis : elements) list.push_back(AxisFromStart(*axis.constant(), rank));
  return list;
}

}  // namespace ge
