#include "compiler/custom_ops/shapes.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "compiler/custom_ops/native.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Text;
using Kind = Outcome::Kind;

constexpr int64_t kUnknownRank = -2;
constexpr int64_t kMaxTableRows = 1024;

using Assignments = std::vector<Ints>;  // Each has a value for each of some symbols.

// One for each gear, with 0 for the symbols that gears do not restrict.
Assignments GearAssignments(const Dims& symbols, const std::map<std::string, Ints>& gears) {
  Assignments rows(gears.empty() ? 1 : gears.begin()->second.size(), Ints(symbols.size()));
  for (size_t i = 0; i < symbols.size(); ++i) {
    const auto column = gears.find(symbols[i].symbol_name());
    for (size_t row = 0; column != gears.end() && row < rows.size(); ++row) {
      rows[row][i] = column->second[row];
    }
  }
  return rows;
}

// All the values that the node's open sizes can take together, unless they are too many.
std::optional<std::vector<Ints>> PossibleSizes(const Node& node, const CustomOpOptions& options) {
  const Dims sizes = OpenSizes(node);
  const Dims symbols = SymbolsOf(sizes);
  Assignments rows = GearAssignments(symbols, options.gears);
  for (size_t i = 0; i < symbols.size(); ++i) {
    if (options.gears.contains(symbols[i].symbol_name())) continue;
    const auto [least, most] = symbols[i].bounds();
    if (least < 0 || most - least >= kMaxTableRows / std::ssize(rows)) return std::nullopt;
    for (Ints row : std::exchange(rows, {})) {
      for (row[i] = least; row[i] <= most; ++row[i]) rows.push_back(row);
    }
  }
  std::set<Ints> cases;
  for (const Ints& row : rows) {
    const auto value = [&](Expr symbol) -> Expr {
      return row[std::ranges::find(symbols, symbol) - symbols.begin()];
    };
    Ints values;
    for (const Expr size : sizes) values.push_back(*Substitute(size, value).constant());
    cases.insert(std::move(values));
  }
  return std::vector(cases.begin(), cases.end());
}

std::vector<TensorType> Flattened(const Outcome& outcome) {
  std::vector<TensorType> types;
  for (const std::vector<TensorType>& port : outcome.outputs) {
    types.insert(types.end(), port.begin(), port.end());
  }
  return types;
}

// Why no shape program can stand for the trace, or "".
std::string Obstacle(const Trace& trace) {
  if (const Outcome* untraceable = FindOutcome(trace, Kind::kUntraceable)) {
    return untraceable->problem;
  }
  const Outcome* first = FindOutcome(trace, Kind::kReturns);
  const auto alike = [](const TensorType& a, const TensorType& b) {
    return a.dtype == b.dtype && a.dims->size() == b.dims->size();
  };
  for (const Outcome& outcome : trace) {
    if (outcome.kind != Kind::kReturns) continue;
    if (!std::ranges::equal(Flattened(*first), Flattened(outcome), alike)) {
      return "the number, types or ranks of its outputs depend on an open size";
    }
  }
  return "";
}

[[noreturn]] void RefuseUntraceable(const OpCall& call, const PythonPart& part,
                                    const std::string& obstacle) {
  call.Fail(
      Code::kUnsupported,
      "its infer_meta ({}) cannot run without Python, since {}\n"
      "Any of these fixes it:\n"
      "  - compute sizes with arithmetic, comparisons, min, max, math.ceil and math.prod;\n"
      "  - fix the sizes with --input_shape, or allow at most {} shapes with gears or ranges;\n"
      "  - pass --allow_python_runtime, and deploy the model with Python.",
      part.where, obstacle, kMaxTableRows);
}

void CheckWellFormed(const OpCall& call, const PythonPart& part, const Outcome& outcome) {
  const auto refuse = [&](const std::string& problem) {
    call.Fail(Code::kPluginFailed, "its infer_meta ({}) is at fault: {}", part.where, problem);
  };
  if (outcome.kind == Kind::kMalformed) refuse(outcome.problem);
  const std::vector<PortRange> ranges = OutputRanges(call.node());
  for (size_t port = 0; port < outcome.outputs.size(); ++port) {
    const std::string& name = call.node().def().outputs.at(port).name;
    if (outcome.outputs[port].size() != ranges[port].count) {
      refuse(Text("it gives {} tensors for the output '{}', but the node has {}",
                  outcome.outputs[port].size(), name, ranges[port].count));
    }
    for (const TensorType& type : outcome.outputs[port]) {
      if (SizeOf(type.dtype) == 0) {
        refuse(Text("the output '{}' must have a float, integer or bool type", name));
      }
      const auto negative = [](Expr size) { return size.constant().value_or(0) < kOpenSize; };
      if (std::ranges::any_of(*type.dims, negative) && *type.dims != Dims{kUnknownRank} &&
          outcome.when == 1) {
        refuse(Text("the output '{}' has a negative size in {}", name, ToString(*type.dims)));
      }
    }
  }
}

// Each size selects among those of the outcomes. One that any outcome leaves open is open.
std::vector<TensorType> Merged(const Trace& trace) {
  std::vector<TensorType> merged = Flattened(trace.back());
  for (const Outcome& outcome : std::span(trace).first(trace.size() - 1)) {
    const std::vector<TensorType> types = Flattened(outcome);
    for (size_t i = 0; i < types.size(); ++i) {
      for (size_t axis = 0; axis < types[i].dims->size(); ++axis) {
        Expr& size = (*merged[i].dims)[axis];
        const Expr here = (*types[i].dims)[axis];
        const bool open = size == kOpenSize || here == kOpenSize;
        size = open ? kOpenSize : Select(outcome.when, here, size);
      }
    }
  }
  for (TensorType& type : merged) {
    if (type.dims == Dims{kUnknownRank}) type.dims.reset();
  }
  return merged;
}

}  // namespace

bool Shapes::HasOpenSizes() const {
  return std::ranges::any_of(types, [](const TensorType& type) {
    return !type.dims || std::ranges::count(*type.dims, Expr(kOpenSize)) > 0;
  });
}

const Outcome* FindOutcome(const Trace& trace, Outcome::Kind kind) {
  const auto found = std::ranges::find(trace, kind, &Outcome::kind);
  return found != trace.end() ? &*found : nullptr;
}

std::vector<Check> TakeRefusals(const OpCall& call, Trace& trace) {
  const std::string label = call.node().Label() + ": ";
  std::vector<Check> checks;
  Expr exact = 1;
  for (Outcome& outcome : trace) {
    exact = And(exact, Or(Not(outcome.when), outcome.exact_if));
    if (outcome.kind != Kind::kRaises) continue;
    outcome.refusal.texts.at(0).insert(0, label);
    checks.push_back(std::move(outcome.refusal));
  }
  std::erase_if(trace, [](const Outcome& outcome) { return outcome.kind == Kind::kRaises; });
  if (trace.empty()) throw rt2::Error(Code::kShapeMismatch, "{}", ToString(checks.at(0)));
  if (!Provably(exact)) {
    const std::string text = "a size is too large for its float arithmetic; use // in its place";
    checks.insert(checks.begin(), {exact, {label + text}, {}});
  }
  return checks;
}

Shapes InferShapes(const OpCall& call, const CustomOp& op) {
  if (!op.infer_meta) return {.types = InferNatively(call, *op.native->table)};
  const PythonPart& part = *op.infer_meta;
  const Node& node = call.node();
  Shapes shapes;
  Trace trace = TraceInferMeta(part, node);
  const std::string obstacle = Obstacle(trace);
  if (!obstacle.empty()) {
    if (const auto cases = PossibleSizes(node, *op.options)) {
      trace = TabulateInferMeta(part, node, *cases);
    }
    shapes.needs_python = !Obstacle(trace).empty();
  }
  if (shapes.needs_python) {
    if (op.options->allow_python_runtime) trace = OutlineInferMeta(part, node);
    if (!Obstacle(trace).empty()) RefuseUntraceable(call, part, obstacle);
  }
  for (const Outcome& outcome : trace) CheckWellFormed(call, part, outcome);
  shapes.checks = TakeRefusals(call, trace);
  shapes.types = Merged(trace);
  return shapes;
}

}  // namespace ge
