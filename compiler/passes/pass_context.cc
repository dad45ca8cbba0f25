#include "compiler/passes/pass_context.h"

#include <vector>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

std::vector<NodeId> IdsOf(std::span<Node* const> nodes) {
  std::vector<NodeId> ids;
  ids.reserve(nodes.size());
  for (const Node* node : nodes) ids.push_back(node->id());
  return ids;
}

void RequireIn(const Graph& graph, std::span<Node* const> nodes, const Rewriter& rewriter) {
  for (const Node* node : nodes) {
    if (node->removed()) {
      throw Error(Code::kInvalidGraph,
                  "{} has been removed; report a fusion before removing its nodes", node->Label());
    }
    rewriter.RequireEditable(*node);
    if (&node->graph() != &graph) {
      throw Error(Code::kInvalidGraph,
                  "the nodes of a fusion must be in one graph, but {} is not in '{}'",
                  node->Label(), graph.name());
    }
  }
}

}  // namespace

PassContext::PassContext(Graph& graph, std::string pass_name, OptionValues options, bool explaining)
    : rewriter_(graph),
      options_(std::move(options)),
      explaining_(explaining),
      report_{.pass_name = std::move(pass_name)} {}

const std::string* PassContext::ReadOption(std::string_view key) {
  options_read_.emplace(key);
  const auto found = options_.find(key);
  return found != options_.end() ? &found->second : nullptr;
}

const Attr* PassContext::ReadAttr(const Node& node, std::string_view key) {
  attrs_read_.emplace(&node, key);
  return node.FindAttr(key);
}

bool PassContext::WasRead(const Node& node, std::string_view key) const {
  return attrs_read_.contains({&node, std::string(key)});
}

void PassContext::ReportFuse(std::span<Node* const> before, std::span<Node* const> after) {
  try {
    if (before.empty()) {
      throw Error(Code::kInvalidGraph, "a fusion needs at least one node before it");
    }
    RequireIn(before.front()->graph(), before, rewriter_);
    RequireIn(before.front()->graph(), after, rewriter_);
  } catch (const Error& error) {
    error_message_ = error.what();
    throw;
  }
  ++report_.match_times;
  RecordFusion(before, after);
}

void PassContext::RecordFusion(std::span<Node* const> before, std::span<Node* const> after) {
  report_.fusions.push_back(
      {PathOf(before.front()->graph()), IdsOf(before), IdsOf(after), rewriter_.journal().size()});
}

void PassContext::ReportMiss(Miss miss) {
  if (++miss_counts_.at(static_cast<size_t>(miss.kind)) > FuseReport::kMaxMisses) {
    ++report_.omitted_misses;
  } else {
    report_.misses.push_back(std::move(miss));
  }
}

}  // namespace ge
