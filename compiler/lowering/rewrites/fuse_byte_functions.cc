// A byte has 256 values, so whatever is computed from one alone and quantised again is a table.
#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/emit/chain.h"
#include "compiler/lowering/rewrites/quantizers.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

// Each quantiser looks back no further, so that the search stays linear in the size of the graph.
constexpr size_t kMaxValues = 64;

// A dequantised value that the function reads.
struct Argument {
  const Value* floats;
  PerTensorDequantized from;
  ByteTable table;  // From the function's source to these bytes.

  Value* bytes() const {
    Value* shifted = FindUnsigned(from.source.bytes);
    return shifted != nullptr ? shifted : from.source.bytes;
  }
  const Node* view() const {
    return from.source.views.empty() ? nullptr : from.source.views.back();
  }
};

struct ByteFunction {
  std::vector<const Node*> nodes;    // The formula, and then the quantiser's.
  std::vector<const Node*> formula;  // Producers first.
  std::vector<Argument> arguments;
  Dequantized source;
  Quantizer quantizer;
};

ByteTable Composed(ByteTable first, const ByteTable& second) {
  for (int64_t& entry : first) entry = second[entry];
  return first;
}

// The table from `source` to `bytes`, if only tables lie between them.
std::optional<ByteTable> TableBetween(const Value* source, const Value* bytes) {
  ByteTable table = IdentityTable();
  for (size_t steps = 0; bytes != source; ++steps) {
    const Node* map = MadeBy(bytes, "MapBytes");
    if (map == nullptr || steps == kMaxValues) return {};
    table = Composed(TableOf(*map), table);
    bytes = map->input(0);
  }
  return table;
}

class FunctionMatcher {
 public:
  Matched<ByteFunction> Match(const Node& division) {
    const Matched<Quantizer> quantizer = MatchQuantizer(&division);
    if (!quantizer) return kNoCandidate;
    match_.quantizer = *quantizer;
    if (!Take(quantizer->x) || match_.arguments.empty() || !FindSource()) return kNoCandidate;
    if (obstacle_) return obstacle_;
    match_.nodes = match_.formula;
    match_.nodes.insert(match_.nodes.end(), quantizer->nodes.begin(), quantizer->nodes.end());
    return std::move(match_);
  }

 private:
  // False if `value` depends on more than dequantised bytes and constants.
  bool Take(Value* value) {
    if (std::ranges::count(seen_, value) > 0) return true;
    if (seen_.size() == kMaxValues) return false;
    seen_.push_back(value);
    if (std::optional<PerTensorDequantized> from = MatchPerTensorDequantized(value)) {
      match_.arguments.push_back({value, *std::move(from)});
      return value->dims() == match_.quantizer.x->dims();
    }
    const Node& node = value->producer();
    // Integers could divide by zero at a byte that never occurs.
    const bool total = IsFloat(value->dtype()) || value->dtype() == DataType::kBool;
    if (!IsElementwise(node) || !total || value->dims() != match_.quantizer.x->dims()) return false;
    for (Value* input : node.inputs()) {
      if (!IsConstant(*input)) {
        if (!Take(input)) return false;
      } else if (Product(input->dims()) != 1) {
        obstacle_ = {&node, "its constant {} is more than one number", {input}};
      }
    }
    match_.formula.push_back(&node);
    return true;
  }

  // The nearest bytes of which all arguments are functions, as x is of x and Sigmoid(x).
  bool FindSource() {
    const Argument& first = match_.arguments[0];
    match_.source = first.from.source;
    match_.source.bytes = first.bytes();
    const auto follows = [&](Argument& argument) {
      if (argument.view() != first.view()) return false;
      std::optional<ByteTable> table = TableBetween(match_.source.bytes, argument.bytes());
      if (!table) return false;
      argument.table = *std::move(table);
      return true;
    };
    for (size_t steps = 0; !std::ranges::all_of(match_.arguments, follows); ++steps) {
      const Node* map = MadeBy(match_.source.bytes, "MapBytes");
      if (map == nullptr || steps == kMaxValues) return false;
      match_.source.bytes = map->input(0);
    }
    return true;
  }

  ByteFunction match_;
  std::vector<const Value*> seen_;
  Decline obstacle_;
};

// The formula's own kernels compute the entries, so the table changes no result.
ByteTable Tabulate(CoreBuilder& builder, const ByteFunction& match) {
  std::unordered_map<const Value*, Value*> samples;
  for (const Argument& argument : match.arguments) {
    std::vector<double> floats;
    for (const int64_t byte : argument.table)
      floats.push_back(static_cast<float>(byte - argument.from.zero) * argument.from.scale);
    samples[argument.floats] =
        builder.Const(Tensor::FromFloats(DataType::kFloat, {rt2::kByteTableSize}, floats));
  }
  for (const Node* node : match.formula) {
    NodeSpec spec = WithInputs(*node);
    for (Value*& input : spec.inputs) {
      if (const auto found = samples.find(input); found != samples.end()) input = found->second;
    }
    samples[node->output()] = builder.Add(std::move(spec))[0];
  }
  ByteTable table;
  const Tensor results = builder.context().evaluator.compute(*samples.at(match.quantizer.x));
  for (const double result : results.ToFloats())
    table.push_back(match.quantizer.Round(static_cast<float>(result)));
  return table;
}

Value* AddTable(CoreBuilder& builder, Value* bytes, ByteTable table,
                const std::vector<const Node*>& nodes) {
  if (table == IdentityTable()) return bytes;
  return AddFused(builder, {"MapBytes", {bytes}, {{"table", std::move(table)}}}, bytes->dims(),
                  nodes);
}

void ApplyByteFunction(CoreBuilder& builder, const ByteFunction& match) {
  match.quantizer.Replace(builder, AddTable(builder, match.source.ViewedUnsigned(builder),
                                            Tabulate(builder, match), match.nodes));
}

struct TableAfter {
  std::vector<const Node*> nodes;  // A product or a table, and the table that reads it.
};

Matched<TableAfter> MatchTableAfter(const Node& map) {
  const Node& before = map.input(0)->producer();
  if (!IsQuantized(before) && !before.Is("MapBytes")) return kNoCandidate;
  if (before.output()->uses().size() != 1) return AlsoRead(*before.output(), &map);
  if (IsQuantized(before) && DivisorOf(before) != 0)
    return Decline{&before, "it has an epilogue of floats before it rounds"};
  return TableAfter{{&before, &map}};
}

void ApplyTableAfter(CoreBuilder& builder, const TableAfter& match) {
  const Node& before = *match.nodes[0];
  const Node& map = *match.nodes[1];
  NodeSpec spec = WithInputs(before);
  spec.attrs["table"] =
      TableOf(before).empty() ? TableOf(map) : Composed(TableOf(before), TableOf(map));
  builder.graph().ReplaceUses(
      *map.output(), *AddFused(builder, std::move(spec), map.output()->dims(), match.nodes));
}

}  // namespace

void FuseByteFunctions(RewriteRun& run) {
  const auto match = [](const Node& division) { return FunctionMatcher().Match(division); };
  run.ForEach({"RealDiv"}, match, ApplyByteFunction);
}

void FuseTables(RewriteRun& run) { run.ForEach({"MapBytes"}, MatchTableAfter, ApplyTableAfter); }

}  // namespace ge
