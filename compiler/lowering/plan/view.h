// Where a lowered value lies: a strided window on a buffer. Changing a view costs no step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/axes.h"
#include "runtime_rt2/encodings/encoding.h"

namespace ge {

using BufferId = uint32_t;

// Element (i, j, ...) is number offset + i * strides[0] + j * strides[1] + ... of the buffer.
// Strides may be zero or negative, and that of an axis of size 1 means nothing.
struct View {
  BufferId buffer = 0;
  DataType dtype = DataType::kUndefined;  // Left so for an absent operand.
  Expr offset;
  Dims dims;
  Dims strides;
  // If it is not plain, the view is a whole tensor with strides of 0, which only a product reads.
  rt2::Encoding encoding = rt2::Encoding::kPlain;
  // Whether the step that it is given to could take it as rounded rows: see MayBeRounded.
  bool roundable = false;

  static View Dense(BufferId buffer, DataType dtype, Dims dims, const AxisOrder& order = {});
  static View Encoded(BufferId buffer, DataType dtype, Dims dims, rt2::Encoding encoding);

  bool present() const { return dtype != DataType::kUndefined; }
  size_t rank() const { return dims.size(); }
  Expr ByteCount() const;

  // These two say whether it can be proved.
  bool IsDense(const AxisOrder& order = {}) const;
  bool SameElements(const View& other) const;

  // The order that the axes most likely have in memory.
  AxisOrder Order() const;

  View Transposed(const AxisOrder& permutation) const;  // Axis i is the old axis permutation[i].
  View BroadcastTo(const Dims& target) const;
  View Sliced(size_t axis, Expr start, Expr size, Expr step = 1) const;
  View At(size_t axis, Expr index) const;  // Without that axis.
  View WithAxis(size_t position, Expr size, Expr stride = 0) const;
  // Nothing if the strides do not allow it. They always do for a dense, row-major view.
  std::optional<View> Reshaped(const Dims& target) const;
};

AxisOrder ChannelsLast(size_t rank);  // 0, 2, 3, ..., 1.
AxisOrder Inverse(const AxisOrder& permutation);

// The value at typical sizes. It may steer choices of speed and memory, never of meaning.
int64_t Estimate(Expr expr);

}  // namespace ge
