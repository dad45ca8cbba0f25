#include "compiler/model_io/model_io.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <utility>

#include "compiler/model_io/aipp.h"
#include "compiler/model_io/flag_syntax.h"
#include "compiler/model_io/gears.h"
#include "compiler/model_io/state_pairs.h"
#include "compiler/ops/composite/image_layout.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/format/properties.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr auto kOutputTypes = std::to_array<std::pair<std::string_view, DataType>>({
    {"FP32", DataType::kFloat},
    {"FP16", DataType::kFloat16},
    {"DOUBLE", DataType::kDouble},
    {"INT8", DataType::kInt8},
    {"INT16", DataType::kInt16},
    {"INT32", DataType::kInt32},
    {"INT64", DataType::kInt64},
    {"UINT8", DataType::kUint8},
    {"UINT16", DataType::kUint16},
    {"UINT32", DataType::kUint32},
    {"UINT64", DataType::kUint64},
});

// A range overrides what --input_shape says of the same input.
std::vector<InputShape> ShapesOf(const IoOptions& options) {
  std::vector<InputShape> shapes = ParseInputShapes("input_shape", options.input_shape);
  for (InputShape& range : ParseInputShapes("input_shape_range", options.input_shape_range)) {
    std::erase_if(shapes, [&](const InputShape& shape) { return shape.name == range.name; });
    shapes.push_back(std::move(range));
  }
  return shapes;
}

Value* OutputNamed(const Graph& graph, const std::string& wanted) {
  std::vector<std::string> names;
  for (const Node* node : graph.Nodes()) {
    for (Value* value : node->outputs()) {
      names.push_back(rt2::Text("{}:{}", node->name(), value->port()));
      if (names.back() == wanted || value->name() == wanted) return value;
    }
  }
  throw Error(Code::kInvalidArgument, "--out_nodes: the model has no tensor or node:port '{}'{}",
              wanted, rt2::Suggestion(wanted, names));
}

std::vector<Value*> UnreadResults(const Graph& graph) {
  std::vector<Value*> results;
  for (const Node* node : graph.Nodes()) {
    const std::vector<Value*> outputs = node->outputs();
    const auto is_read = [](const Value* value) { return !value->uses().empty(); };
    if (!node->Is("Data") && !node->Is("Const") && std::ranges::none_of(outputs, is_read))
      results.insert(results.end(), outputs.begin(), outputs.end());
  }
  return results;
}

size_t ImageInput(const AippConfig& config, const std::vector<Node*>& inputs) {
  if (config.input_name.empty()) {
    if (std::cmp_less(config.input, inputs.size())) return config.input;
    config.Fail(rt2::Text("related_input_rank is {}, but the model has {} inputs", config.input,
                          inputs.size()));
  }
  const auto named = std::ranges::find(inputs, config.input_name, &Node::name);
  if (named != inputs.end()) return named - inputs.begin();
  config.Fail(rt2::Text("related_input_name is '{}', but the model's inputs are {}",
                        config.input_name,
                        rt2::Join(inputs, ", ", [](const Node* input) { return input->name(); })));
}

Value* AddCast(Graph& graph, Value* x, DataType dtype) {
  const std::string name = x->producer().name();
  return graph
      .AddNode({.type = "Cast", .inputs = {x}, .attrs = {{"dst_type", dtype}}, .name = name})
      .output();
}

// Gives an input another type, and its readers what `convert` makes of it.
void Retype(Graph& graph, Value& input, TensorType type, const std::function<Value*()>& convert) {
  const std::vector<Use> readers(input.uses().begin(), input.uses().end());
  graph.SetType(input, std::move(type));
  Value* converted = convert();
  for (const Use& reader : readers) graph.SetInput(*reader.node, reader.port, converted);
}

void TakeAsFloat16(Graph& graph, Value& input) {
  const TensorType original = input.type();
  if (!IsFloat(original.dtype)) {
    throw Error(Code::kInvalidArgument,
                "--input_fp16_nodes: '{}' is {}, and only a float input can become float16",
                input.producer().name(), Name(original.dtype));
  }
  TensorType half = original;
  half.dtype = DataType::kFloat16;
  Retype(graph, input, half, [&] {
    Value* restored = AddCast(graph, &input, original.dtype);
    graph.SetType(*restored, original);
    return restored;
  });
}

}  // namespace

ModelIo::ModelIo(const IoOptions& options)
    : shapes_(ShapesOf(options)),
      gears_(ParseGears(options, shapes_)),
      out_nodes_(SplitList(options.out_nodes, ';')),
      fp16_inputs_(SplitList(options.input_fp16_nodes, ';')),
      state_(options.state),
      channels_last_(options.input_format == "NHWC") {
  const std::vector<std::string> formats = {"NCHW", "NHWC", "NCDHW", "NDHWC", "ND"};
  if (!options.input_format.empty() && std::ranges::count(formats, options.input_format) == 0) {
    throw Error(Code::kInvalidArgument, "--input_format={}: it must be one of {}{}",
                options.input_format, rt2::Join(formats),
                rt2::Suggestion(options.input_format, formats));
  }
  if (!options.input_format.empty())
    properties_.emplace_back(rt2::kInputFormatProperty, options.input_format);
  for (const std::string& item : SplitList(options.output_type, ';'))
    output_types_.push_back(ParseOutputType(item));
  if (options.insert_op_conf.empty()) return;
  if (gears_ && gears_->kind == Gears::Kind::kDims) {
    throw Error(Code::kInvalidArgument,
                "--dynamic_dims and --insert_op_conf exclude each other; use "
                "--dynamic_batch_size or --dynamic_image_size");
  }
  aipp_ = ReadAippFile(options.insert_op_conf);
}

ModelIo::OutputType ModelIo::ParseOutputType(const std::string& item) const {
  const size_t colon = item.rfind(':');
  const std::string type = item.substr(colon + 1);
  const auto* known =
      std::ranges::find(kOutputTypes, type, &std::pair<std::string_view, DataType>::first);
  if (known == kOutputTypes.end()) {
    throw Error(Code::kInvalidArgument, "--output_type: '{}' is none of {}", type,
                rt2::Join(kOutputTypes, ", ", [](const auto& entry) { return entry.first; }));
  }
  if (colon == std::string::npos) return {std::nullopt, known->second};
  const std::string output = item.substr(0, colon);
  const auto listed = std::ranges::find(out_nodes_, output);
  if (listed == out_nodes_.end()) {
    throw Error(Code::kInvalidArgument, "--output_type names '{}', so --out_nodes must list it{}",
                output, rt2::Suggestion(output, out_nodes_));
  }
  return {listed - out_nodes_.begin(), known->second};
}

void ModelIo::Select(Graph& graph) const {
  for (const InputShape& shape : shapes_) {
    Value& input = *InputNamed(graph, "input_shape", shape.name).output();
    TensorType type = input.type();
    type.dims.emplace();
    for (const Bounds bounds : shape.dims)
      type.dims->push_back(InputSize(shape.name, type.dims->size(), bounds));
    graph.SetType(input, std::move(type));
  }
  composite::PinConvLayouts(graph);
  std::vector<Value*> outputs;
  if (out_nodes_.empty() && graph.net_output() == nullptr) outputs = UnreadResults(graph);
  for (const std::string& name : out_nodes_) outputs.push_back(OutputNamed(graph, name));
  if (!outputs.empty()) graph.SetOutputs(std::move(outputs));
}

void ModelIo::ApplyGears(Graph& graph) {
  if (gears_) placed_gears_ = PlaceGears(*gears_, shapes_, graph);
}

std::vector<StatePair> ModelIo::States(const Graph& graph) const {
  std::vector<StatePair> states = PairStates(state_, graph);
  if (!placed_gears_) return states;
  for (const Gears::Slot& slot : placed_gears_->slots) {
    if (std::ranges::count(states, slot.input, &StatePair::input) == 0) continue;
    throw Error(Code::kInvalidArgument,
                "--state: '{}' has a size that gears choose, and a session chooses its state's "
                "sizes itself; leave it out of --input_shape, or fix its sizes",
                graph.InputNodes()[slot.input]->name());
  }
  return states;
}

void ModelIo::ConvertImageInputs(Graph& graph) {
  std::vector<Node*> nv12_images;
  const std::vector<Node*> inputs = graph.InputNodes();
  std::set<size_t> images;
  for (const AippConfig& config : aipp_) {
    const size_t index = ImageInput(config, inputs);
    Node& input = *inputs[index];
    if (!images.insert(index).second) {
      config.Fail(rt2::Text("two aipp_op blocks have related_input_rank {}, or name '{}'", index,
                            input.name()));
    }
    if (std::ranges::count(fp16_inputs_, input.name()) > 0) {
      config.Fail(rt2::Text("'{}' becomes a uint8 image, so --input_fp16_nodes cannot name it",
                            input.name()));
    }
    const Aipp aipp(config, input, channels_last_);
    Retype(graph, *input.output(), aipp.image_type(), [&] { return aipp.Build(); });
    if (config.pixels == AippConfig::Pixels::kYuv420Sp) {
      properties_.emplace_back(rt2::ImageProperty(input.name()), rt2::kNv12);
      nv12_images.push_back(&input);
    }
    if (channels_last_) continue;
    // Height and width have moved one axis forward.
    if (const auto* hints =
            std::get_if<std::vector<std::string>>(input.FindAttr(Graph::kDimNames))) {
      graph.SetAttr(input, Graph::kDimNames,
                    std::vector<std::string>{hints->at(0), hints->at(2), hints->at(3), ""});
    }
    for (Gears::Slot& slot :
         placed_gears_ ? std::span(placed_gears_->slots) : std::span<Gears::Slot>()) {
      if (slot.input == index && slot.axis > 1) --slot.axis;
    }
  }
  FitGearsToNv12(placed_gears_, nv12_images);
}

void ModelIo::AddConversions(Graph& graph) {
  composite::PinConvLayouts(graph);
  ConvertImageInputs(graph);
  for (const std::string& name : fp16_inputs_) {
    TakeAsFloat16(graph, *InputNamed(graph, "input_fp16_nodes", name).output());
  }
  const std::vector<StatePair> states = PairStates(state_, graph);
  for (const auto& [only, dtype] : output_types_) {
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      if (!only && std::ranges::count(states, i, &StatePair::output) > 0) continue;
      if (only.value_or(i) != i || graph.outputs()[i]->dtype() == dtype) continue;
      Value* cast = AddCast(graph, graph.outputs()[i], dtype);
      TryInferNode(cast->producer(), OnError::kThrow);
      graph.SetInput(*graph.net_output(), i, cast);
    }
  }
}

}  // namespace ge
