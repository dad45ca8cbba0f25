#include "compiler/onnx/export/fixed_export.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/onnx/export/graph_export.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {
namespace {

// An NPU computes in 16-bit integers only if it sees their quantisers whole. Qualcomm's finds a
// GELU in its formula, but not beside a quantiser.
int64_t LeastOpset(const Graph& graph) {
  const auto has_wide_codes = [](const Node* node) {
    return (node->Is("QuantizeLinear") && SizeOf(node->output()->dtype()) == 2) ||
           (node->Is("DequantizeLinear") && SizeOf(node->input(0)->dtype()) == 2);
  };
  if (std::ranges::any_of(graph.Nodes(), has_wide_codes)) return kOpsetOfWideCodes;
  const bool quantizes = !graph.Nodes("QuantizeLinear").empty();
  return quantizes && !graph.Nodes("Gelu").empty() ? kOpsetOfGelu : kPreferredOpset;
}

}  // namespace

FixedExport::FixedExport(const Graph& graph) {
  for (int64_t opset = LeastOpset(graph);; opset = model_->needed_opset()) {
    model_.emplace(opset);
    writer_.emplace(graph.name());
    origins_.clear();
    failures_.clear();
    Write(graph);
    if (model_->needed_opset() == opset) return;
  }
}

void FixedExport::Write(const Graph& graph) {
  GraphExport out(*model_, *writer_);
  for (const Node* input : graph.InputNodes()) {
    if (input->output()->uses().empty()) continue;
    out.SetName(*input->output(), model_->NewName(input->name()));
    writer_->AddInput(out.NameOf(input->output()), input->output()->type());
  }
  std::map<std::string, const Value*> inner;
  std::vector<std::string> in_order;
  for (const Node* node : graph.SortedOperations()) {
    if (node->Is("Data") || node == graph.net_output()) continue;
    try {
      out.WriteNode(*node);
    } catch (const rt2::Error& error) {
      if (error.code() != rt2::Code::kUnsupported) throw;
      failures_.push_back({node, error.what()});
      for (const Value* output : node->outputs()) out.SetName(*output, model_->NewName(""));
    }
    // A node that writes nothing only gives another name to a tensor.
    if (origins_.size() == writer_->node_types().size()) continue;
    NoteOrigin(*node);
    for (const Value* output : node->outputs()) {
      if (!output->uses().empty() && inner.emplace(out.NameOf(output), output).second)
        in_order.push_back(out.NameOf(output));
    }
  }
  for (const Value* output : graph.outputs()) {
    std::string name = out.NameOf(output);
    if (inner.erase(name) == 0) name = out.Helper("Identity", {name});
    NoteOrigin(output->producer());
    writer_->AddOutput(name, output->type());
  }
  for (const std::string& name : in_order) {
    if (const auto found = inner.find(name); found != inner.end())
      writer_->AddValueInfo(name, found->second->type());
  }
}

void FixedExport::NoteOrigin(const Node& node) {
  const std::vector<std::string>& types = writer_->node_types();
  while (origins_.size() < types.size()) origins_.push_back({&node, types[origins_.size()]});
}

}  // namespace ge::onnx
