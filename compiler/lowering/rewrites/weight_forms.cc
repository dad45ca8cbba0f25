#include "compiler/lowering/rewrites/weight_forms.h"

#include <algorithm>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/ops/core/control_flow.h"

namespace ge {
namespace {

// Traces a constant back through the ops that keep all its elements.
class Sources {
 public:
  std::string KeyOf(const Value& constant) {
    std::vector<const Value*> path;
    const Value* value = &constant;
    while (!sources_.contains(value)) {
      path.push_back(value);
      const Value* whole = WholeInput(*value);
      if (whole == nullptr) sources_[value] = value;
      if (whole != nullptr) value = whole;
    }
    const Value* source = sources_[value];
    for (const Value* step : path) sources_[step] = source;
    return ConstantKey(*source);
  }

 private:
  static const Value* WholeInput(const Value& constant) {
    if (constant.producer().Is("DequantizeBlocks")) return constant.producer().input(0);
    const Expr count = Product(constant.dims());
    for (const Value* input : constant.producer().inputs()) {
      if (input != nullptr && Product(input->dims()) == count) return input;
    }
    return nullptr;
  }

  std::unordered_map<const Value*, const Value*> sources_;
};

// A subgraph has its own copy of a constant that it captures, and reads that.
bool OnlyCaptures(const Node& node, size_t port) {
  return node.Is("If") || (node.Is("Loop") && port >= kFirstCarriedInput + CarriedCount(node));
}

struct Reader {
  const Node* node;
  std::string form;  // Empty if it reads the weight as it is.
};

}  // namespace

bool IsLargeWeight(const Value& value) {
  return IsConstant(value) && *Product(value.dims()).constant() > kSmallConstant;
}

std::unordered_map<const Node*, const Node*> FindConflicts(std::span<Graph* const> graphs,
                                                           const WantedForms& wanted) {
  const auto changes_large_weight = [](const auto& entry) {
    return IsLargeWeight(*entry.first->input(kWeights));
  };
  if (std::ranges::none_of(wanted, changes_large_weight)) return {};

  Sources sources;
  std::unordered_map<std::string, std::vector<Reader>> readers;  // By source.
  for (const Graph* graph : graphs) {
    VisitEach(graph->Nodes(), [&](const Node& node) {
      if (node.constant_number()) return;
      for (size_t port = 0; port < node.inputs().size(); ++port) {
        const Value* input = node.input(port);
        if (input == nullptr || !IsLargeWeight(*input) || OnlyCaptures(node, port)) continue;
        const auto form = port == kWeights ? wanted.find(&node) : wanted.end();
        readers[sources.KeyOf(*input)].push_back({&node, form != wanted.end() ? form->second : ""});
      }
    });
  }

  std::unordered_map<const Node*, const Node*> conflicts;
  for (const auto& [source, all] : readers) {
    const Reader& first = all.front();
    const auto other =
        std::ranges::find_if(all, [&](const Reader& reader) { return reader.form != first.form; });
    if (other == all.end()) continue;
    for (const Reader& reader : all) {
      if (!reader.form.empty())
        conflicts[reader.node] = reader.form == first.form ? other->node : first.node;
    }
  }
  return conflicts;
}

}  // namespace ge
