#include "compiler/custom_ops/custom_call.h"

#include <algorithm>
#include <utility>

#include "compiler/custom_ops/native.h"
#include "compiler/lowering/emit/op_lowering.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using rt2::Code;

constexpr const char* kCustomCall = "CustomCall";

void InferCustomCall(Inference& op) {
  const auto& dtypes = op.attr<std::vector<DataType>>("dtypes");
  const auto& sizes = op.attr<Dims>("sizes");
  size_t port = 0;
  if (op.attr<bool>("runs")) {
    auto next = sizes.begin();
    for (const int64_t rank : op.attr<Ints>("ranks")) {
      op.SetOutput(port, dtypes[port], Dims(next, next + rank));
      next += rank;
      ++port;
    }
  }
  if (op.attr<bool>("reports_sizes")) op.SetOutput(port, DataType::kInt64, Dims{std::ssize(sizes)});
}

std::vector<OpDef> CustomCallOps() {
  return {{.name = kCustomCall,
           .doc = "Calls a function of a custom op; see runtime_rt2/format/custom.fbs.",
           .inputs = std::vector<PortDef>{"operands*"},
           .outputs = std::vector<PortDef>{"results*"},
           .attrs = {{"op_type", AttrType::kString},
                     {"runs", AttrType::kBool},
                     {"python", AttrType::kString},
                     {"present", AttrType::kBools},
                     {"attribute_count", AttrType::kInt},
                     {"dtypes", AttrType::kDataTypes},
                     {"ranks", AttrType::kInts},
                     {"sizes", AttrType::kExprs},
                     {"aliases", AttrType::kInts},
                     {"reports_sizes", AttrType::kBool}},
           .has_side_effects = true,
           .internal = true,
           .infer = InferCustomCall}};
}

const BuiltinOps kOps(CustomCallOps);

flatbuffers::Offset<fb::Custom> CustomTable(const Node& node,
                                            flatbuffers::FlatBufferBuilder& tables) {
  const auto& dtypes = node.attr<std::vector<DataType>>("dtypes");
  std::vector<fb::CustomResult> results;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    results.emplace_back(static_cast<uint8_t>(dtypes[i]), node.attr<Ints>("ranks")[i],
                         node.attr<Ints>("aliases")[i]);
  }
  const auto& python = node.attr<std::string>("python");
  return fb::CreateCustomDirect(
      tables, node.attr<std::string>("op_type").c_str(),
      node.attr<bool>("runs") ? fb::CustomFunction::Run : fb::CustomFunction::Infer,
      python.empty() ? nullptr : python.c_str(), node.attr<int64_t>("attribute_count"), &results,
      node.attr<bool>("reports_sizes"));
}

void LowerCustomCall(OpLowering& op) {
  std::vector<View> inputs;
  size_t port = 0;
  for (const bool present : op.node().attr<std::vector<bool>>("present")) {
    inputs.push_back(present ? op.DenseInput(port++) : View());
  }
  std::vector<View> outputs;
  for (size_t i = 0; i < op.node().output_count(); ++i) outputs.push_back(op.Output(i));
  op.AddStep(CustomTable(op.node(), op.tables()),
             {{contract::Custom::kTensors, inputs}, {contract::Custom::kResults, outputs}});
}

const OpLowerings kLowerings({{kCustomCall, LowerCustomCall}});

struct CallSpec {
  bool runs;
  bool reports_sizes;
  std::vector<TensorType> types;
  Ints aliases;
};

std::vector<Value*> AddCall(Expansion& call, const Callee& callee, const CallSpec& spec) {
  Builder& builder = call.builder();
  std::vector<Value*> operands = PaddedInputs(call.node());
  int64_t attribute_count = 0;
  if (callee.native != nullptr) {
    for (const Tensor& attribute : AttributeTensors(call.node())) {
      operands.push_back(builder.Const(attribute));
      ++attribute_count;
    }
    operands.push_back(builder.Const(callee.native->file));
  }
  std::vector<bool> present;
  for (const Value* operand : operands) present.push_back(operand != nullptr);
  std::erase(operands, nullptr);

  std::vector<DataType> dtypes;
  Ints ranks;
  Dims sizes;
  for (const TensorType& type : spec.types) {
    if (!type.dims)
      call.Fail(Code::kUnsupported, "its shape function must give each output a rank");
    dtypes.push_back(type.dtype);
    ranks.push_back(std::ssize(*type.dims));
    sizes.insert(sizes.end(), type.dims->begin(), type.dims->end());
  }
  return builder.Add(
      {.type = kCustomCall,
       .inputs = std::move(operands),
       .attrs = {{"op_type", call.node().type()},
                 {"runs", spec.runs},
                 {"python", callee.python},
                 {"present", present},
                 {"attribute_count", attribute_count},
                 {"dtypes", dtypes},
                 {"ranks", ranks},
                 {"sizes", sizes},
                 {"aliases", spec.aliases},
                 {"reports_sizes", spec.reports_sizes}},
       .output_count = (spec.runs ? spec.types.size() : 0) + (spec.reports_sizes ? 1 : 0)});
}

// `types`, with the reported size for each open one. The others must be as reported.
std::vector<TensorType> WithSizes(Expansion& call, std::vector<TensorType> types, Value* reported) {
  const Dims sizes = call.builder().ReadInts(reported);
  auto next = sizes.begin();
  for (size_t port = 0; port < types.size(); ++port) {
    for (Expr& size : *types[port].dims) {
      const Expr actual = *next++;
      if (size == kOpenSize) {
        size = Min(Max(actual, 0), kSizeBounds.max);
        continue;
      }
      call.Require(Equal(actual, size),
                   rt2::Text("a size of its output {} is {{}}, but was {{}} at compile time; its "
                             "shape function must give -1 for a size that it cannot know then",
                             port),
                   {actual, size});
    }
  }
  return types;
}

// For each output, the input that it overwrites, or -1.
Ints Aliases(Expansion& call, const Prototype& prototype, const std::vector<TensorType>& rooms) {
  const Node& node = call.node();
  Ints aliases(rooms.size(), -1);
  for (const auto& [output_port, input_port] : prototype.aliases) {
    const PortRange outputs = OutputRanges(node).at(output_port);
    const PortRange inputs = InputRanges(node).at(input_port);
    const std::string problem = rt2::Text("it overwrites '{}', so output {} must be like it",
                                          prototype.inputs[input_port].name, output_port);
    if (outputs.count != inputs.count) call.Fail(Code::kPluginFailed, "{}", problem);
    for (size_t i = 0; i < inputs.count; ++i) {
      const Value* input = node.input(inputs.first + i);
      if (input == nullptr) continue;
      const TensorType& room = rooms[outputs.first + i];
      if (room.dtype != input->dtype() || room.dims->size() != input->rank()) {
        call.Fail(Code::kPluginFailed, "{}", problem);
      }
      for (size_t axis = 0; axis < input->rank(); ++axis) {
        call.Require(Equal((*room.dims)[axis], input->dims()[axis]), problem);
      }
      aliases[outputs.first + i] = static_cast<int64_t>(inputs.first + i);
    }
  }
  return aliases;
}

}  // namespace

std::vector<TensorType> CallInfer(Expansion& call, const Callee& callee,
                                  const std::vector<TensorType>& types) {
  const CallSpec spec = {
      .runs = false, .reports_sizes = true, .types = types, .aliases = Ints(types.size(), -1)};
  return WithSizes(call, types, AddCall(call, callee, spec).back());
}

std::vector<Value*> CallRun(Expansion& call, const CustomOp& op, const Callee& callee,
                            const std::vector<TensorType>& rooms,
                            const std::vector<TensorType>& types) {
  const CallSpec spec = {.runs = true,
                         .reports_sizes = Shapes{types}.HasOpenSizes(),
                         .types = rooms,
                         .aliases = Aliases(call, op.prototype, rooms)};
  std::vector<Value*> results = AddCall(call, callee, spec);
  if (!spec.reports_sizes) return results;
  const std::vector<TensorType> actual = WithSizes(call, types, results.back());
  results.pop_back();
  Builder& builder = call.builder();
  for (size_t port = 0; port < results.size(); ++port) {
    const Dims& dims = *actual[port].dims;
    Value* flat = builder.Reshape(results[port], {Product(results[port]->dims())});
    results[port] = builder.Reshape(builder.Slice(flat, 0, 0, Product(dims)), dims);
  }
  return results;
}

}  // namespace ge
