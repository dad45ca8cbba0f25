#include "compiler/lowering/emit/op_lowering.h"

#include <unordered_map>
#include <unordered_set>

#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/precision/decisions.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

std::unordered_map<std::string_view, OpLoweringDef>& Definitions() {
  static std::unordered_map<std::string_view, OpLoweringDef> definitions;
  return definitions;
}

}  // namespace

fb::Precision PrecisionOf(std::optional<DataType> format) {
  if (format == DataType::kFloat16) return fb::Precision::Float16;
  return format == DataType::kBfloat16 ? fb::Precision::BFloat16 : fb::Precision::Origin;
}

OpLowerings::OpLowerings(std::initializer_list<OpLoweringDef> defs) noexcept {
  for (const OpLoweringDef& def : defs) Definitions().emplace(def.type, def);
}

const OpLoweringDef* OpLowerings::Find(const Node& node) {
  const auto found = Definitions().find(node.type());
  return found != Definitions().end() ? &found->second : nullptr;
}

const LoweringOptions& OpLowering::options() const { return emitter_.options(); }

flatbuffers::FlatBufferBuilder& OpLowering::tables() { return emitter_.plan().tables(); }

View OpLowering::Input(size_t port) {
  return node_.input(port) != nullptr ? ViewOf(*node_.input(port)) : View();
}

View OpLowering::ViewOf(const Value& value) { return emitter_.ViewsOf(value).front(); }

View OpLowering::DenseInput(size_t port, const AxisOrder& order, const ViewTest& also) {
  const Value* value = node_.input(port);
  if (value == nullptr) return {};
  for (const View& view : emitter_.ViewsOf(*value)) {
    if (view.IsDense(order) || (also && also(view))) return view;
  }
  View copy = Dense(ViewOf(*value), order);
  emitter_.AddView(*value, copy);
  return copy;
}

View OpLowering::Dense(const View& view, const AxisOrder& order) {
  if (view.IsDense(order)) return view;
  View copy = Temporary(view.dtype, view.dims, order);
  emitter_.plan().memory().StoreAlike(view.buffer, copy.buffer);
  Copy({view}, {copy});
  return copy;
}

View OpLowering::Reshaped(const View& view, const Dims& dims) {
  const std::optional<View> reshaped = view.Reshaped(dims);
  return reshaped ? *reshaped : *Dense(view).Reshaped(dims);
}

View OpLowering::Weight(WeightSpec spec) {
  View view = View::Encoded(0, spec.dtype, ToDims(spec.shape), spec.encoding);
  view.buffer = emitter_.plan().memory().Weight(std::move(spec));
  return view;
}

View OpLowering::Output(size_t port, const AxisOrder& order, const ViewTest& also) {
  View view = emitter_.placement().Place(*node_.output(port), order, also);
  SetOutput(port, view);
  return view;
}

void OpLowering::SetOutput(size_t port, View view) {
  emitter_.AddView(*node_.output(port), std::move(view));
}

View OpLowering::Temporary(DataType dtype, Dims dims, const AxisOrder& order) {
  return emitter_.placement().Temporary(dtype, std::move(dims), order);
}

void OpLowering::AddStep(fb::Op type, flatbuffers::Offset<void> op, StepOperands& operands) {
  try {
    const void* table = GetTemporaryPointer(tables(), flatbuffers::Offset<uint8_t>(op.o));
    operands.Complete(rt2::Contract(type, table), /*sizes_too=*/emitter_.plan().reachable());
  } catch (const rt2::Error& error) {
    throw rt2::Error(rt2::Code::kInternal,
                     "{}: lowering made an invalid step (expected: {}); please report this fault "
                     "of omkit's",
                     node_.Label(), error.what());
  }
  emitter_.plan().AddStep({type, op, operands.inputs(), operands.outputs(), operands.arguments(),
                           NodeNames(), PrecisionOf(NumberFormatOf(node_))});
}

void OpLowering::Copy(const std::vector<View>& from, const std::vector<View>& to) {
  std::vector<View> sources;
  std::vector<View> targets;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i].SameElements(to[i])) continue;
    sources.push_back(from[i]);
    targets.push_back(to[i]);
  }
  if (sources.empty()) return;
  AddStep(fb::CreateCopy(tables()), {{contract::Copy::kX, sources}, {contract::Copy::kY, targets}});
}

void OpLowering::ReadSize(Expr symbol, const View& element) {
  emitter_.Bind({&symbol, 1}, emitter_.plan().StartSegment({&element, 1}));
}

std::vector<std::string> OpLowering::NodeNames() const {
  std::vector<std::string> names;
  std::unordered_set<std::string_view> seen;
  const auto add = [&](const Node& node) {
    for (const std::string& name : SourceNames(node)) {
      if (seen.insert(name).second) names.push_back(name);
    }
  };
  for (const Node* node : chain_) add(*node);
  add(node_);
  return names;
}

}  // namespace ge
