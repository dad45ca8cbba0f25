#include "compiler/serial/constant_table.h"

namespace ge {

ConstantTable::ConstantTable(const Graph& graph) { AddAll(graph); }

void ConstantTable::AddAll(const Graph& graph) {
  AddAll(graph.attrs());
  for (const Node* node : graph.Nodes()) {
    AddAll(node->attrs());
    for (size_t i = 0; i < node->subgraph_count(); ++i) AddAll(node->subgraph(i));
  }
}

void ConstantTable::AddAll(const Attrs& attrs) {
  for (const auto& [key, attr] : attrs) {
    const auto* tensor = std::get_if<Tensor>(&attr);
    if (tensor == nullptr || tensor->byte_size() == 0) continue;
    if (ids_.try_emplace({tensor->identity(), tensor->byte_size()}, tensors_.size()).second) {
      tensors_.push_back(*tensor);
    }
  }
}

std::optional<uint32_t> ConstantTable::Find(const Tensor& tensor) const {
  const auto found = ids_.find({tensor.identity(), tensor.byte_size()});
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace ge
