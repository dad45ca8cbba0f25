#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// Numbers the tensors that a graph and its subgraphs hold now, without reading them. Graphs of one
// structure number theirs alike, whatever the values. Tensors that share their bytes have one id,
// and empty ones have none.
class ConstantTable {
 public:
  explicit ConstantTable(const Graph& graph);

  std::optional<uint32_t> Find(const Tensor& tensor) const;
  const std::vector<Tensor>& tensors() const { return tensors_; }  // By id.

 private:
  void AddAll(const Graph& graph);
  void AddAll(const Attrs& attrs);

  std::vector<Tensor> tensors_;
  std::map<std::pair<const void*, size_t>, uint32_t> ids_;  // By identity and size.
};

}  // namespace ge
