#include "compiler/onnx/import/support_check.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "compiler/onnx/import/remedies.h"
#include "compiler/onnx/import/rule.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/printable.h"

namespace ge::onnx {
namespace {

using rt2::Code;
using rt2::Error;

constexpr size_t kMaxNodesNamed = 8;
constexpr int kMaxNesting = 128;

bool HasImport(const NodeProto& node, const Opsets& opsets) {
  const int64_t opset = OpsetOf(node, opsets);
  if (node.domain == kDefaultDomain && opset > kNewestOpset) {
    throw Error(Code::kUnsupported,
                "the model has opset {}, and those up to {} are supported; export it with one of "
                "those, or convert it with onnx.version_converter",
                opset, kNewestOpset);
  }
  if (FindImport(node.domain, node.type) == nullptr) return false;
  if (node.domain == kDefaultDomain && opset < 1) {
    throw Error(Code::kCorruptModel,
                "the model does not say which opset {} is from; it may be truncated", Label(node));
  }
  return true;
}

class SupportCheck {
 public:
  explicit SupportCheck(const ModelContext& model) : model_(model) {}

  // How large the nodes are once functions are inlined.
  struct Extent {
    int64_t nodes = 0;
    int depth = 0;
  };

  Extent Visit(const std::vector<const NodeProto*>& nodes, const Opsets& opsets, int depth) {
    RequireDepth(depth);
    Extent total;
    const auto add = [&](Extent inner) {
      total.nodes += inner.nodes;
      total.depth = std::max(total.depth, inner.depth + 1);
    };
    for (const NodeProto* node : nodes) {
      ++total.nodes;
      nodes_.emplace_back(node, true);
      if (model_.IsCustom(*node, opsets)) continue;
      if (const FunctionProto* function = model_.FindFunction(*node)) {
        add(VisitFunction(*function, opsets, depth + 1));
      } else {
        nodes_.back().second = HasImport(*node, opsets);
      }
      for (const AttributeProto& attribute : node->attributes) {
        if (const GraphProto* graph = attribute.graph.get()) {
          add(Visit(model_.NeededNodes(graph->nodes, NamesOf(graph->outputs), opsets), opsets,
                    depth + 1));
        }
      }
    }
    RequireDepth(depth + total.depth);
    if (total.nodes > kMaxNodes) {
      throw Error(Code::kLimitExceeded, "the model has over {} nodes once functions are inlined",
                  kMaxNodes);
    }
    return total;
  }

  // Each with whether it is supported.
  const std::vector<std::pair<const NodeProto*, bool>>& nodes() const { return nodes_; }

 private:
  static void RequireDepth(int depth) {
    if (depth <= kMaxNesting) return;
    throw Error(Code::kLimitExceeded,
                "the model's functions call themselves, or nest more than {} deep", kMaxNesting);
  }

  Extent VisitFunction(const FunctionProto& function, const Opsets& of_caller, int depth) {
    if (const auto found = functions_.find(&function); found != functions_.end()) {
      return found->second;
    }
    const Opsets opsets = OpsetsIn(function, of_caller);
    const Extent extent =
        Visit(model_.NeededNodes(function.nodes, function.outputs, opsets), opsets, depth);
    return functions_[&function] = extent;
  }

  const ModelContext& model_;
  std::map<const FunctionProto*, Extent> functions_;
  std::vector<std::pair<const NodeProto*, bool>> nodes_;
};

}  // namespace

void RequireSupported(const std::vector<const NodeProto*>& nodes, const Opsets& opsets,
                      const ModelContext& model) {
  SupportCheck check(model);
  check.Visit(nodes, opsets, 0);
  std::map<std::string, std::vector<std::string>> unsupported;
  std::set<std::string_view> remedies;
  for (const auto& [node, supported] : check.nodes()) {
    if (supported) continue;
    const std::string_view remedy = RemedyFor(node->domain, node->type);
    remedies.insert(!remedy.empty() ? remedy
                                    : "Define each as a custom op (--py_op_path), or end the model "
                                      "before them (--out_nodes)");
    const bool unnamed = node->name.empty() && !node->outputs.empty();
    unsupported[rt2::Text("{} (domain {})", node->type, node->domain)].push_back(
        unnamed ? rt2::Text("the node that makes '{}'", node->outputs[0])
                : rt2::Text("node '{}'", node->name));
  }
  if (unsupported.empty()) return;
  std::string lines;
  for (const auto& [op, users] : unsupported) {
    const std::span named = std::span(users).first(std::min(users.size(), kMaxNodesNamed));
    lines += "\n  " + rt2::Printable(rt2::Text("{}: {}", op, rt2::Join(named)));
    if (users.size() > named.size())
      lines += rt2::Text(" and {} more", users.size() - named.size());
  }
  for (const std::string_view remedy : remedies) lines += rt2::Text("\n{}", remedy);
  throw Error(Code::kUnsupported, "the model has ops that are not supported:{}", lines);
}

std::vector<NodeSupport> ListSupport(const std::vector<const NodeProto*>& nodes,
                                     const Opsets& opsets, const ModelContext& model) {
  SupportCheck check(model);
  check.Visit(nodes, opsets, 0);
  std::vector<NodeSupport> list;
  for (const auto& [node, supported] : check.nodes()) {
    list.push_back({std::string(node->name), std::string(node->type),
                    supported ? ""
                              : rt2::Text("no built-in or custom op imports {} of the domain {}",
                                          node->type, node->domain)});
  }
  return list;
}

}  // namespace ge::onnx
