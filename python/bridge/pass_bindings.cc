// What ge.passes is made of: the engine's passes with Python's hooks, regions, and the context.
#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "compiler/passes/pass.h"
#include "compiler/passes/replace.h"
#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"
#include "python/bridge/graph_handle.h"
#include "runtime_rt2/base/error.h"

namespace ge::bridge {
namespace {

using rt2::Code;
using rt2::Error;
using Handle = const GraphHandle&;
using Ports = std::vector<std::optional<Port>>;
using RegionIds = std::tuple<std::vector<NodeId>, Ports, std::vector<Port>>;
using PatternIds = std::pair<GraphHandle, std::vector<Port>>;  // With its captures.

PassContext& ContextOf(Handle handle) {
  if (PassContext* context = handle.context()) return *context;
  throw Error(Code::kPluginFailed, "graph '{}' is not the one that this pass was given",
              handle.graph().name());
}

template <class Function>
auto WithRewriter(Handle handle, Function function) {
  if (PassContext* context = handle.context()) return function(context->rewriter());
  Rewriter own(handle.graph());
  return function(own);
}

Ports PortsOf(const std::vector<Value*>& values) {
  Ports ports;
  for (const Value* value : values) ports.push_back(PortOf(value));
  return ports;
}

py::tuple ToIds(const Region& region) {
  return py::make_tuple(Ids(region.nodes), PortsOf(region.inputs), PortsOf(region.outputs));
}

Region FromIds(Handle handle, const RegionIds& ids) {
  const auto& [nodes, inputs, outputs] = ids;
  Region region = {.nodes = handle.nodes(nodes), .outputs = handle.outputs(outputs)};
  for (const auto& port : inputs) region.inputs.push_back(port ? handle.output(*port) : nullptr);
  return region;
}

// The engine knows only rt2::Error, and gains the user's traceback here.
template <class... Args>
py::object CallHook(const py::object& hook, Args&&... args) {
  try {
    return hook(std::forward<Args>(args)...);
  } catch (const py::error_already_set& failure) {
    throw Error(Code::kPluginFailed, "{}", DescribeFailure(failure));
  }
}

class PythonPass final : public FusionBasePass {
 public:
  explicit PythonPass(py::object run) : run_(std::move(run)) {}

  void Run(PassContext& context) override {
    const Loan loan(context);
    CallHook(run_, loan.handle());
  }

 private:
  py::object run_;
};

// Each hook takes the pattern's index, and then the match if it has asked for it.
class PythonPatternPass final : public PatternFusionPass {
 public:
  struct Hooks {
    py::object meet_requirements;  // May be None.
    py::object replacement;
    bool replacement_takes_match;
  };

  PythonPatternPass(GraphHandle root, const std::vector<PatternIds>& patterns, MatcherConfig config,
                    Hooks hooks)
      : PatternFusionPass(config), root_(std::move(root)), hooks_(std::move(hooks)) {
    for (const auto& [source, captures] : patterns) {
      const GraphHandle copy(source.graph().Clone());  // Out of the hooks' reach.
      const std::vector<Value*> values = copy.outputs(captures);
      patterns_.push_back({copy.Share(), {values.begin(), values.end()}});
    }
  }

  std::vector<Pattern> Patterns() override { return patterns_; }

  bool MeetRequirements(const Match& match, PassContext& /*context*/) override {
    return hooks_.meet_requirements.is_none() ||
           CallHook(hooks_.meet_requirements, IndexOf(match), Describe(match)).cast<bool>();
  }

  std::shared_ptr<const Graph> Replacement(const Match& match, PassContext& /*context*/) override {
    const py::object graph = hooks_.replacement_takes_match
                                 ? CallHook(hooks_.replacement, IndexOf(match), Describe(match))
                                 : CallHook(hooks_.replacement, IndexOf(match));
    return graph.cast<Handle>().Share();
  }

 private:
  size_t IndexOf(const Match& match) const {
    return std::ranges::find(patterns_, match.pattern->graph, &Pattern::graph) - patterns_.begin();
  }

  py::tuple Describe(const Match& match) const {
    return py::make_tuple(root_.For(match.region.nodes[0]->graph()), ToIds(match.region),
                          PortsOf(match.captures));
  }

  GraphHandle root_;
  Hooks hooks_;
  std::vector<Pattern> patterns_;
};

// Each hook takes a graph and the id of a node in it.
class PythonDecomposePass final : public DecomposePass {
 public:
  PythonDecomposePass(GraphHandle root, std::vector<std::string> op_types,
                      py::object meet_requirements, py::object replacement)
      : DecomposePass(std::move(op_types)),
        root_(std::move(root)),
        meet_requirements_(std::move(meet_requirements)),
        replacement_(std::move(replacement)) {}

  bool MeetRequirements(Node& node, PassContext& /*context*/) override {
    return meet_requirements_.is_none() ||
           CallHook(meet_requirements_, root_.For(node.graph()), node.id()).cast<bool>();
  }

  std::shared_ptr<const Graph> Replacement(Node& node, PassContext& /*context*/) override {
    return CallHook(replacement_, root_.For(node.graph()), node.id()).cast<Handle>().Share();
  }

 private:
  GraphHandle root_;
  py::object meet_requirements_;
  py::object replacement_;
};

void RunPatterns(Handle root, const std::vector<PatternIds>& patterns,
                 std::tuple<bool, bool, bool> config, py::object meet_requirements,
                 py::object replacement, bool replacement_takes_match) {
  PythonPatternPass(root, patterns, {get<0>(config), get<1>(config), get<2>(config)},
                    {std::move(meet_requirements), std::move(replacement), replacement_takes_match})
      .Run(ContextOf(root));
}

void RunDecompose(Handle root, std::vector<std::string> op_types, py::object meet_requirements,
                  py::object replacement) {
  PythonDecomposePass(root, std::move(op_types), std::move(meet_requirements),
                      std::move(replacement))
      .Run(ContextOf(root));
}

// Returns the new graph, the counts of matches and fusions, and each miss's node, reason and line.
py::tuple RunAlone(Handle source, std::string name, OptionValues options, py::object run) {
  std::shared_ptr<Graph> graph = source.InferredCopy();
  PassContext context(*graph, std::move(name), std::move(options), /*explaining=*/true);
  PythonPass pass(std::move(run));
  RunPassAlone(pass, context);
  const FuseReport& report = context.report();
  py::list misses;
  for (const Miss& miss : report.misses) {
    misses.append(py::make_tuple(ToStr(miss.node), ToStr(miss.reason), ToStr(miss.source)));
  }
  return py::make_tuple(GraphHandle(graph), report.match_times, report.fusions.size(), misses);
}

py::tuple RegionOfBoundary(Handle handle, const std::vector<std::vector<Port>>& inputs,
                           const std::vector<Port>& outputs) {
  std::vector<std::vector<Use>> readers;
  for (const std::vector<Port>& ports : inputs) {
    readers.emplace_back();
    for (const auto& [id, port] : ports) {
      Node& node = handle.node(id);
      if (node.input(port) == nullptr) {
        throw Error(Code::kInvalidGraph,
                    "the boundary names input {} of {}, which is not connected", port,
                    node.Label());
      }
      readers.back().push_back({&node, static_cast<uint32_t>(port)});
    }
  }
  return ToIds(RegionWithin(readers, handle.outputs(outputs)));
}

void Replace(Handle handle, const RegionIds& ids, Handle replacement, bool check_and_report) {
  const Region region = FromIds(handle, ids);
  // A copy, since the graph that is being edited may be given as its own replacement.
  const std::unique_ptr<Graph> copy = replacement.graph().Clone();
  if (check_and_report) return FuseRegion(ContextOf(handle), region, *copy);
  WithRewriter(handle, [&](Rewriter& rewriter) { return ReplaceRegion(rewriter, region, *copy); });
}

void InferInPlace(Handle handle, const RegionIds& ids, Handle replacement) {
  if (replacement.context() != nullptr) {
    throw Error(Code::kPluginFailed, "infer_shape takes a replacement graph, not the pass's own");
  }
  if (PassContext* context = handle.context()) context->rewriter().RefreshTypes();
  InferReplacement(replacement.graph(), FromIds(handle, ids));
}

std::pair<bool, py::str> CanFuseIds(Handle handle, const std::vector<NodeId>& ids) {
  const FuseCheck check = WithRewriter(
      handle, [&](Rewriter& rewriter) { return CanFuse(rewriter, handle.nodes(ids)); });
  if (PassContext* context = handle.context(); context != nullptr && !check.ok && !ids.empty()) {
    context->ReportMiss({Miss::Kind::kRefused, handle.node(ids.back()).Label(), check.reason});
  }
  return {check.ok, ToStr(check.reason)};
}

void BindContext(py::module_& module) {
  module.def("pass_name", [](Handle root) { return ToStr(ContextOf(root).pass_name()); })
      .def("set_pass_name",
           [](Handle root, std::string name) { ContextOf(root).set_pass_name(std::move(name)); })
      .def("error_message", [](Handle root) { return ToStr(ContextOf(root).error_message()); })
      .def("set_error_message",
           [](Handle root, std::string message) {
             ContextOf(root).set_error_message(std::move(message));
           })
      .def("option", [](Handle root, std::string_view key) -> py::object {
        const std::string* value = ContextOf(root).ReadOption(key);
        if (value == nullptr) return py::none();
        return ToStr(*value);
      });
}

}  // namespace

void BindPasses(py::module_& module) {
  BindContext(module);
  module.def("run_patterns", &RunPatterns)
      .def("run_decompose", &RunDecompose)
      .def("run_alone", &RunAlone)
      .def("region_of_node",
           [](Handle handle, NodeId id) { return ToIds(RegionOf(handle.node(id))); })
      .def("region_of_boundary", &RegionOfBoundary)
      .def("replace", &Replace)
      .def("infer_replacement", &InferInPlace)
      .def("can_fuse", &CanFuseIds)
      .def("report_fuse",
           [](Handle handle, const std::vector<NodeId>& before, const std::vector<NodeId>& after) {
             ContextOf(handle).ReportFuse(handle.nodes(before), handle.nodes(after));
           });
}

}  // namespace ge::bridge
