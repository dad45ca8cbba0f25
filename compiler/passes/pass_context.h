// All that one run of one pass reads and writes.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/passes/editing/rewriter.h"
#include "compiler/passes/fuse_report.h"

namespace ge {

// "ge.socVersion" and the like, with the user's own from --pass_option.
using OptionValues = std::map<std::string, std::string, std::less<>>;

class PassContext {
 public:
  PassContext(Graph& graph, std::string pass_name, OptionValues options = {},
              bool explaining = false);

  Graph& graph() const { return rewriter_.graph(); }
  Rewriter& rewriter() { return rewriter_; }
  const Rewriter& rewriter() const { return rewriter_; }

  const std::string& pass_name() const { return report_.pass_name; }
  void set_pass_name(std::string name) { report_.pass_name = std::move(name); }
  // Also the reason that is reported when a hook that sets it turns a match down.
  const std::string& error_message() const { return error_message_; }
  void set_error_message(std::string message) { error_message_ = std::move(message); }

  // Null if it is not set. Either way the key joins options_read, on which the result depends.
  const std::string* ReadOption(std::string_view key);
  const std::set<std::string, std::less<>>& options_read() const { return options_read_; }
  const OptionValues& options() const { return options_; }

  // Node::FindAttr for hooks: a match may differ from its pattern in what they have read. The value
  // of a Const is its attribute "value".
  const Attr* ReadAttr(const Node& node, std::string_view key);
  bool WasRead(const Node& node, std::string_view key) const;
  void ForgetReads() { attrs_read_.clear(); }

  // Counts as a match and as an effect. Call it after rewiring and before removing the old nodes.
  // Throws, and sets the error message, unless the nodes are live and in one graph.
  void ReportFuse(std::span<Node* const> before, std::span<Node* const> after);
  // Counts as an effect only, and checks nothing.
  void RecordFusion(std::span<Node* const> before, std::span<Node* const> after);
  void ReportMiss(Miss miss);
  FuseReport& report() { return report_; }
  const FuseReport& report() const { return report_; }
  // Whether near misses are wanted. It changes the report, so it is a part of the cache's key.
  bool explaining() const { return explaining_; }

  // Two contexts have the same revision, other than 0, only if they were given the same graph.
  uint64_t revision() const { return revision_; }
  void set_revision(uint64_t revision) { revision_ = revision; }

 private:
  Rewriter rewriter_;
  OptionValues options_;
  bool explaining_;
  FuseReport report_;
  std::array<size_t, 3> miss_counts_ = {};  // By kind.
  std::string error_message_;
  std::set<std::string, std::less<>> options_read_;
  std::set<std::pair<const Node*, std::string>> attrs_read_;
  uint64_t revision_ = 0;
};

}  // namespace ge
