#include "compiler/partition/part_op.h"

#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/emit/op_lowering.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

constexpr const char* kPart = "NpuPart";

void InferPart(Inference& op) {
  const auto& dtypes = op.attr<std::vector<DataType>>("dtypes");
  const auto& shapes = op.attr<std::vector<Ints>>("shapes");
  if (dtypes.size() != op.node().output_count() || shapes.size() != dtypes.size())
    op.Fail(rt2::Code::kInvalidGraph, "it needs a type and a shape for each output");
  for (size_t port = 0; port < dtypes.size(); ++port)
    op.SetOutput(port, dtypes[port], ToDims(shapes[port]));
}

std::vector<OpDef> PartOps() {
  return {{.name = kPart,
           .doc = "Runs a vendor's code on an NPU; see runtime_rt2/format/part.fbs.",
           .inputs = std::vector<PortDef>{"code", "x*"},
           .outputs = std::vector<PortDef>{"y*"},
           .attrs = {{"device", AttrType::kString},
                     {"chip", AttrType::kString},
                     {"flops", AttrType::kFloat},
                     {"dtypes", AttrType::kDataTypes},
                     {"shapes", AttrType::kIntLists}},
           .has_side_effects = true,  // The compiler must never run it to fold it.
           .internal = true,
           .infer = InferPart}};
}

const BuiltinOps kOps(PartOps);

void LowerPart(OpLowering& op) {
  const Node& node = op.node();
  std::vector<View> inputs;
  for (size_t port = 1; port < node.inputs().size(); ++port) inputs.push_back(op.DenseInput(port));
  std::vector<View> outputs;
  for (size_t port = 0; port < node.output_count(); ++port) outputs.push_back(op.Output(port));
  const View code = op.Input(0);
  using Step = contract::Part;
  op.AddStep(fb::CreatePartDirect(op.tables(), node.attr<std::string>("device").c_str(),
                                  node.name().c_str(), node.attr<std::string>("chip").c_str(),
                                  node.attr<double>("flops")),
             {{Step::kCode, code}, {Step::kX, inputs}, {Step::kY, outputs}});
}

const OpLowerings kLowerings({{kPart, LowerPart}});

}  // namespace

Node& AddPartNode(Graph& graph, const PartCode& code, std::span<Value* const> inputs,
                  std::span<Value* const> like) {
  std::vector<DataType> dtypes;
  std::vector<Ints> shapes;
  for (const Value* output : like) {
    dtypes.push_back(output->dtype());
    shapes.push_back(Constants(output->dims()).value());
  }
  NodeSpec spec = {.type = kPart,
                   .inputs = {graph.AddConst(code.bytes, code.name)},
                   .attrs = {{"device", code.device},
                             {"chip", code.chip},
                             {"flops", 2 * code.multiply_adds},
                             {"dtypes", dtypes},
                             {"shapes", shapes}},
                   .output_count = like.size(),
                   .name = code.name};
  spec.inputs.insert(spec.inputs.end(), inputs.begin(), inputs.end());
  Node& node = graph.AddNode(std::move(spec));
  for (size_t port = 0; port < like.size(); ++port)
    graph.SetType(*node.output(port), like[port]->type());
  return node;
}

}  // namespace ge
