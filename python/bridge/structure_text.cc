#include "python/bridge/structure_text.h"

#include <memory>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"

namespace ge::bridge {
namespace {

// Copies nodes in the order in which a walk from the outputs finishes them.
class PlainCopy {
 public:
  explicit PlainCopy(const Graph& source) : copies_(source.id_limit()) {
    const std::vector<Node*> sorted = source.SortedNodes();  // Throws on a cycle.
    for (Node* input : source.InputNodes()) Visit(input);
    if (source.net_output() != nullptr) Visit(source.net_output());
    for (Node* node : sorted) {
      if (node->type() != "Const") Visit(node);
    }
    for (const Node* node : sorted) CopyControlEdges(*node);
  }

  std::unique_ptr<Graph> Take() { return std::move(graph_); }

 private:
  // With a stack of its own, since a graph may be a chain of any length.
  void Visit(Node* root) {
    std::vector<std::pair<Node*, size_t>> path = {{root, 0}};
    while (!path.empty()) {
      auto& [node, next_port] = path.back();
      if (copies_[node->id()] != nullptr) {
        path.pop_back();
      } else if (next_port == node->inputs().size()) {
        copies_[node->id()] = &Copy(*node);
      } else if (const Value* input = node->input(next_port++);
                 input != nullptr && input->constant() == nullptr) {
        path.emplace_back(&input->producer(), 0);
      }
    }
  }

  Node& Copy(const Node& node) {
    NodeSpec spec = CopyOf(node);
    std::erase_if(spec.attrs,
                  [&](const auto& attr) { return node.def().FindAttr(attr.first) == nullptr; });
    if (node.type() == "NetOutput")
      spec.attrs["names"] = std::vector<std::string>(node.inputs().size());
    for (std::unique_ptr<Graph>& subgraph : spec.subgraphs) subgraph = PlainCopy(*subgraph).Take();
    for (const Value* input : node.inputs())
      spec.inputs.push_back(input != nullptr ? CopyOfValue(*input) : nullptr);
    while (!spec.inputs.empty() && spec.inputs.back() == nullptr) spec.inputs.pop_back();
    return graph_->AddNode(std::move(spec));
  }

  Value* CopyOfValue(const Value& value) {
    if (const Tensor* tensor = value.constant())
      return graph_->AddConst(tensor->WithFormat(Format::kNd));
    return copies_[value.producer().id()]->output(value.port());
  }

  void CopyControlEdges(const Node& node) {
    for (const Node* before : node.control_inputs()) {
      if (copies_[before->id()] == nullptr || copies_[node.id()] == nullptr) continue;
      graph_->AddControlEdge(*copies_[before->id()], *copies_[node.id()]);
    }
  }

  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  std::vector<Node*> copies_;  // By the id of the original.
};

}  // namespace

std::string StructureText(const Graph& graph) {
  return ToText(*PlainCopy(graph).Take(), {.node_names = false, .value_names = false});
}

}  // namespace ge::bridge
