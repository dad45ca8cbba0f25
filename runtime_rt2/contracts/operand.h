// What a contract checks and a kernel prepares for: the types and layouts of a step's operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/integers.h"
#include "runtime_rt2/contracts/port.h"
#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/format/limits.h"

namespace rt2 {

struct Operand {
  DataType dtype = DataType::kUndefined;
  std::span<const int64_t> dims;
  std::span<const int64_t> strides;  // In elements.
  // If it is not plain, dtype and dims are the logical ones and the strides are 0. The executor has
  // checked that EncodedBytes of it lie inside the buffer, at a multiple of kWeightAlignment.
  Encoding encoding = Encoding::kPlain;
  // Whether the floats are kept as rounded rows (encodings/int16_blocks.h), which take less room.
  bool rounded = false;

  bool present() const { return dtype != DataType::kUndefined; }
  size_t rank() const { return dims.size(); }
  int64_t ElementCount() const;
  // Row-major with no gaps. The stride of an axis of size 1 does not matter.
  bool IsDense() const;
  // In bytes from element (0, 0, ...): from the lowest element to just past the highest.
  Range Extent() const;
};

bool SameDims(const Operand& a, const Operand& b);

// Throws unless the sizes are not negative and keep to the limit on elements.
int64_t CheckedElementCount(std::span<const int64_t> dims, int64_t limit = kMaxElements);

// Where the matrix of that number begins in an operand [batch..., rows, columns], and how many it
// has.
int64_t BatchOffset(const Operand& operand, int64_t batch);
int64_t BatchCount(const Operand& operand);

struct RowLayout {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

// For an operand that its contract calls rows. An absent one has none.
RowLayout RowLayoutOf(const Operand& operand);

// Its spans stay valid until the next Prepare.
struct StepShapes {
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
  std::span<const int64_t> arguments;
  int threads = 1;  // ThreadPool::size() of the pool that Run will get.

  const Operand& operator[](const contract::Input& port) const { return inputs[port]; }
  const Operand& operator[](const contract::Output& port) const { return outputs[port]; }
  std::span<const int64_t> operator[](const contract::Argument& port) const {
    return arguments.subspan(port, port.variadic ? std::dynamic_extent : port.count);
  }
};

}  // namespace rt2
