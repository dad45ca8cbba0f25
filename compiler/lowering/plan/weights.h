// The weight section of an OM file. It is laid out first, and computed only while it is written.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/constants.h"
#include "runtime_rt2/encodings/encoding.h"

namespace ge {

// A weight that is made from constants while the file is written.
struct WeightSpec {
  std::vector<const Value*> sources;  // Each IsConstant, or is null.
  // Tells apart the weights of the same sources: it names the layout, and all that `pack` captures.
  std::string layout;
  DataType dtype = DataType::kUndefined;  // It and the shape are logical.
  Ints shape;
  // May run on another thread.
  // Gets the sources' values (aligned; of undefined type for a null), and zeroed, aligned memory.
  // Without it, the weight is its one source as it is.
  std::function<void(std::span<const Tensor> sources, std::span<std::byte> packed)> pack;
  rt2::Encoding encoding = rt2::Encoding::kPlain;  // Of what `pack` writes.

  std::string Key() const;  // Equal for equal weights.
  uint64_t ByteCount() const { return rt2::EncodedBytes(encoding, dtype, shape); }
};

// Memory that is aligned as weights are in a file.
class WeightMemory {
 public:
  // Zeroed. What an earlier call gave is void.
  std::span<std::byte> Take(size_t bytes);

 private:
  std::vector<std::byte> storage_;
};

class WeightSection {
 public:
  using Writer = std::function<void(uint64_t offset, std::span<const std::byte> bytes)>;

  struct Row {
    uint64_t offset;
    WeightSpec spec;
  };

  // Returns the number of the weight's row. The graphs of its sources must outlive the section.
  uint32_t Append(WeightSpec spec);
  const std::deque<Row>& rows() const { return weights_; }
  uint64_t byte_count() const { return byte_count_; }

  // In rising order of offset, a large weight in several pieces.
  void Write(const ConstantEvaluator& evaluator, const Writer& write) const;

 private:
  std::deque<Row> weights_;
  uint64_t byte_count_ = 0;
};

}  // namespace ge
