#include "compiler/lowering/plan/model_interface.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/ir/metadata.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/metadata.h"

namespace ge {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

Offset<fb::InputDim> DescribeSize(const Node& input, size_t axis, PlanBuilder& plan) {
  const Expr size = input.output()->dims()[axis];
  const Bounds bounds = size.bounds();
  if (size.is_constant()) return fb::CreateInputDim(plan.tables(), bounds.min, bounds.max);
  if (size.kind() != Expr::Kind::kSymbol) {
    throw rt2::Error(rt2::Code::kInvalidGraph,
                     "size {} of input '{}' must be fixed or open, not {}", axis, input.name(),
                     ToString(size));
  }
  const Register given = plan.integers().NewRegister();
  if (plan.integers().FindUnbound({&size, 1})) {
    plan.integers().Bind(size, given);
  } else {
    plan.AddCheck(plan.Apply(fb::IntegerOp::Equal, given, plan.Compute(size)),
                  {rt2::Text("size {} of input '{}' must be ", axis, input.name()), ""}, {size});
  }
  return fb::CreateInputDimDirect(plan.tables(), bounds.min,
                                  bounds.max >= kSizeBounds.max ? -1 : bounds.max, given,
                                  DimName(input, axis).c_str());
}

Offset<fb::Input> DescribeInput(const Node& input, DataType dtype, PlanBuilder& plan) {
  const Value& value = *input.output();
  std::vector<Offset<fb::InputDim>> dims;
  for (size_t axis = 0; axis < value.rank(); ++axis)
    dims.push_back(DescribeSize(input, axis, plan));
  const auto name = plan.tables().CreateString(input.name());
  return fb::CreateInput(plan.tables(), name, static_cast<uint8_t>(dtype),
                         plan.tables().CreateVector(dims), static_cast<int>(value.type().format));
}

// Sizes in terms of the inputs' sizes, as the exporter named them.
class SizeTexts {
 public:
  explicit SizeTexts(const Graph& source) {
    for (const Node* input : source.InputNodes()) {
      const Dims& dims = input->output()->dims();
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis].is_constant()) continue;
        const std::string name = DimName(*input, axis);
        named_.emplace(dims[axis], Expr::Symbol(name.empty() ? ToString(dims[axis]) : name,
                                                {1, kSizeBounds.max}));
      }
    }
  }

  // "" for a size that is fixed, or that data decides.
  std::string Of(Expr size) {
    const std::optional<Expr> named = size.is_constant() ? std::nullopt : Named(size);
    return named ? ToString(*named) : "";
  }

 private:
  std::optional<Expr> Named(Expr size) {
    if (size.is_constant()) return size;
    if (const auto found = named_.find(size); found != named_.end()) return found->second;
    if (size.kind() == Expr::Kind::kSymbol) return std::nullopt;
    Dims operands;
    for (const Expr operand : size.operands()) {
      const std::optional<Expr> named = Named(operand);
      if (!named) return named_[size] = std::nullopt;
      operands.push_back(*named);
    }
    return named_[size] = Combine(size.kind(), operands);
  }

  // The sizes of many outputs may share long formulas.
  std::unordered_map<Expr, std::optional<Expr>, ExprHash> named_;
};

// A value of open rank comes from an If.
const Dims& DimsAtHighestRank(const Value& value) {
  if (value.type().dims) return value.dims();
  const Dims& first = DimsAtHighestRank(*value.producer().subgraph(0).outputs()[value.port()]);
  const Dims& second = DimsAtHighestRank(*value.producer().subgraph(1).outputs()[value.port()]);
  return first.size() >= second.size() ? first : second;
}

Offset<fb::Output> DescribeOutput(const Graph& source, size_t index, const Value& result,
                                  SizeTexts& names, FlatBufferBuilder& tables) {
  Ints sizes;
  std::vector<std::string> texts;
  const Dims& shown = DimsAtHighestRank(result);
  // With no open size, callers would take the shape for that of every run.
  const bool hides = !result.type().dims && Constants(shown);
  for (const Expr size : shown) {
    sizes.push_back(hides ? -1 : size.constant().value_or(-1));
    texts.push_back(names.Of(size));
  }
  const Value& value = *source.outputs()[index];
  const auto name = tables.CreateString(source.output_names()[index]);
  const auto dims = tables.CreateVector(sizes);
  const auto dim_names = tables.CreateVectorOfStrings(texts);
  const auto producer =
      tables.CreateString(rt2::Text("{}:{}", value.producer().name(), value.port()));
  return fb::CreateOutput(tables, name, static_cast<uint8_t>(result.dtype()), dims, dim_names,
                          producer, static_cast<int>(value.type().format));
}

Offset<fb::Gears> DescribeGears(const Gears& gears, std::span<const StatePair> states,
                                FlatBufferBuilder& tables) {
  static_assert(static_cast<int>(Gears::Kind::kDims) == static_cast<int>(fb::GearKind::Dims));
  Ints values;
  for (const Ints& gear : gears.values) values.insert(values.end(), gear.begin(), gear.end());
  std::vector<fb::GearSlot> slots;
  for (const Gears::Slot& slot : gears.slots)
    slots.emplace_back(PlanInputIndex(slot.input, states), slot.axis, slot.column);
  return fb::CreateGearsDirect(tables, static_cast<fb::GearKind>(gears.kind),
                               gears.values.at(0).size(), &values, &slots);
}

Offset<fb::State> DescribeState(const Graph& source, const Graph& core, const State& state,
                                std::span<const StatePair> states, PlanBuilder& plan) {
  std::vector<fb::StartSize> start = state.start;
  for (fb::StartSize& size : start) {
    if (size.input() >= 0)
      size = {static_cast<int32_t>(PlanInputIndex(size.input(), states)), size.axis(), 0};
  }
  const DataType dtype = core.outputs()[state.pair.output]->dtype();  // It may have been narrowed.
  const auto input = DescribeInput(*source.InputNodes()[state.pair.input], dtype, plan);
  const auto output = plan.tables().CreateString(source.output_names()[state.pair.output]);
  return fb::CreateState(plan.tables(), input, output, plan.tables().CreateVectorOfStructs(start),
                         state.axis, state.rewind);
}

}  // namespace

uint32_t PlanInputIndex(uint32_t input, std::span<const StatePair> states) {
  return input - std::ranges::count_if(states, [&](StatePair pair) { return pair.input < input; });
}

std::string DimName(const Node& input, size_t axis) {
  const auto* names = std::get_if<std::vector<std::string>>(input.FindAttr(Graph::kDimNames));
  return names != nullptr && axis < names->size() ? (*names)[axis] : "";
}

PlanInterface DescribeModel(const Graph& source, const Graph& core, const LoweringOptions& options,
                            std::span<const State> states, PlanBuilder& plan) {
  PlanInterface interface;
  const std::vector<Node*> inputs = source.InputNodes();
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (std::ranges::count(options.states, index, &StatePair::input) == 0)
      interface.inputs.push_back(
          DescribeInput(*inputs[index], inputs[index]->output()->dtype(), plan));
  }
  for (const State& state : states)
    interface.states.push_back(DescribeState(source, core, state, options.states, plan));
  SizeTexts names(source);
  for (size_t index = 0; index < core.outputs().size(); ++index) {
    if (std::ranges::count(options.states, index, &StatePair::output) > 0) continue;
    interface.outputs.push_back(
        DescribeOutput(source, index, *core.outputs()[index], names, plan.tables()));
  }
  if (options.gears) interface.gears = DescribeGears(*options.gears, options.states, plan.tables());
  for (const auto& [key, value] : options.properties) {
    interface.properties.push_back(
        fb::CreatePropertyDirect(plan.tables(), key.c_str(), value.c_str()));
  }
  interface.metadata = rt2::WriteMetadata(MetadataOf(source), plan.tables());
  return interface;
}

Register DescribeDefaults(const Defaults& defaults, std::span<Value* const> values,
                          PlanInterface& interface, PlanBuilder& plan) {
  const std::vector<Node*> inputs =
      values.empty() ? std::vector<Node*>() : defaults.fed->InputNodes();
  std::vector<uint32_t> rows;
  for (const Value* value : values) {
    const Node& input = *inputs[inputs.size() - values.size() + rows.size()];
    interface.inputs.push_back(DescribeInput(input, value->dtype(), plan));
    rows.push_back(plan.StoreWeight({{value}, "plain", value->dtype(), *Constants(value->dims())}));
  }
  const Register given = plan.integers().NewRegister();
  const auto fixed = plan.tables().CreateVectorOfStrings(defaults.fixed);
  interface.defaults =
      fb::CreateDefaults(plan.tables(), plan.tables().CreateVector(rows), given, fixed);
  return given;
}

}  // namespace ge
