#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "compiler/ir/graph.h"
#include "compiler/onnx/proto/tensor_loader.h"

namespace ge::onnx {

// Integers of under 8 bits are held in bytes, so the graph does not show their range. This finds it
// by following a value back, through the ops that only move elements, to where it was made.
class NarrowTypes {
 public:
  explicit NarrowTypes(const TensorLoader& loader) : loader_(loader) {}

  // ONNX's number for the type, if it has under 8 bits.
  std::optional<int64_t> Of(const Value& value);

  void Declare(const Value& value, int64_t type) { known_[&value] = type; }
  // A subgraph is imported before the node that will hold it exists.
  void NoteArgument(const Value& subgraph_input, const Value& outer) {
    arguments_[&subgraph_input] = &outer;
  }

 private:
  const Value* SourceOf(const Value& value) const;

  const TensorLoader& loader_;
  std::unordered_map<const Value*, const Value*> arguments_;
  std::unordered_map<const Value*, std::optional<int64_t>> known_;
};

}  // namespace ge::onnx
