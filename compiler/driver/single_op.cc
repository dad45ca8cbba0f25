#include "compiler/driver/single_op.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "compiler/driver/compile.h"
#include "compiler/ir/op_def.h"
#include "compiler/ir/text_file.h"
#include "compiler/ops/inference.h"
#include "compiler/serial/json.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

using nlohmann::json;
using rt2::Code;
using rt2::Error;
using rt2::Text;

// A misspelt key would leave its setting at the default. One that starts with _ is a remark.
void RequireKeysAmong(const json& object, const std::vector<std::string>& keys) {
  if (!object.is_object()) {
    throw Error(Code::kInvalidArgument, "expected an object with keys among {}, found {}",
                rt2::Join(keys), object.type_name());
  }
  for (const auto& [key, value] : object.items()) {
    if (key.starts_with('_') || std::ranges::count(keys, key) > 0) continue;
    throw Error(Code::kInvalidArgument, "the key '{}' is none of {}{}", key, rt2::Join(keys),
                rt2::Suggestion(key, keys));
  }
}

DataType ParseType(const std::string& name) {
  const std::map<std::string, DataType> aliases = {{"float", DataType::kFloat},
                                                   {"fp16", DataType::kFloat16},
                                                   {"half", DataType::kFloat16},
                                                   {"double", DataType::kDouble},
                                                   {"UNDEFINED", DataType::kUndefined}};
  if (aliases.contains(name)) return aliases.at(name);
  if (const std::optional<DataType> dtype = rt2::DataTypeNamed(name)) return *dtype;
  throw Error(Code::kInvalidArgument,
              "'{}' is no tensor type; write float, float16, int32 and so on", name);
}

Format ParseFormat(const std::string& name) {
  const std::map<std::string, Format> formats = {
      {"ND", Format::kNd},     {"NCHW", Format::kNchw},        {"NHWC", Format::kNhwc},
      {"HWCN", Format::kHwcn}, {"NCDHW", Format::kNcdhw},      {"NDHWC", Format::kNdhwc},
      {"NCL", Format::kNcl},   {"RESERVED", Format::kReserved}};
  if (formats.contains(name)) return formats.at(name);
  throw Error(Code::kUnsupported,
              "the format '{}' is not supported; give the tensor as ND, NCHW or NHWC", name);
}

TensorType ParseDesc(const json& desc, const std::string& name) {
  RequireKeysAmong(desc, {"name", "type", "format", "shape", "shape_range", "origin_format",
                          "origin_shape", "dynamic_input", "is_const", "const_value"});
  for (const char* key : {"shape", "shape_range"}) RequireIntegers(desc.value(key, json()));
  const Format format = ParseFormat(desc.value("format", "ND"));
  TensorType type = {ParseType(desc.at("type").get<std::string>()), Dims(), format, format};
  const auto ranges = desc.value("shape_range", std::vector<std::array<int64_t, 2>>());
  size_t open = 0;
  for (const int64_t size : desc.value("shape", Ints())) {
    Bounds bounds = size == -1 ? kSizeBounds : Bounds{size, size};
    if (size == -1 && open < ranges.size()) {
      const auto [least, most] = ranges[open++];
      bounds = {least, most == -1 ? kSizeBounds.max : most};
    }
    if (bounds.min < 0 || bounds.min > bounds.max) {
      throw Error(Code::kInvalidArgument,
                  "'{}' needs a shape of sizes or -1, and ranges as [low, high]", name);
    }
    type.dims->push_back(InputSize(name, type.dims->size(), bounds));
  }
  return type;
}

Attr ParseAttr(const json& attr) {
  const auto type = attr.at("type").get<std::string>();
  const json& value = attr.at("value");
  if (type.ends_with("int")) RequireIntegers(value);
  if (type == "bool") return value.get<bool>();
  if (type == "int") return value.get<int64_t>();
  if (type == "float") return value.get<double>();
  if (type == "string") return value.get<std::string>();
  if (type == "list_bool") return value.get<std::vector<bool>>();
  if (type == "list_int") return value.get<Ints>();
  if (type == "list_float") return value.get<std::vector<double>>();
  if (type == "list_string") return value.get<std::vector<std::string>>();
  if (type == "list_list_int") return value.get<std::vector<Ints>>();
  if (type == "data_type") return ParseType(value.get<std::string>());
  throw Error(Code::kInvalidArgument,
              "'{}' is no attribute type; write bool, int, float, string, their list_ "
              "forms, list_list_int or data_type",
              type);
}

Value* AddOperand(Graph& graph, const json& desc, size_t port) {
  const std::string name = desc.value("name", Text("input_{}", port));
  const TensorType type = ParseDesc(desc, name);
  if (type.dtype == DataType::kUndefined) return nullptr;
  if (!desc.value("is_const", false)) return graph.AddInput(name, type);
  const std::optional<Ints> shape = Constants(*type.dims);
  if (!shape) throw Error(Code::kInvalidArgument, "the constant '{}' needs a fixed shape", name);
  const json& values = desc.at("const_value");
  if (!IsFloat(type.dtype)) RequireIntegers(values);
  const Tensor tensor =
      IsFloat(type.dtype)
          ? Tensor::FromFloats(type.dtype, *shape, values.get<std::vector<double>>())
          : Tensor::FromInts(type.dtype, *shape, values.get<Ints>());
  return graph.AddConst(tensor.WithFormat(type.format), name);
}

void RequireDeclaredType(const Value& output, const TensorType& declared) {
  const auto may_be_equal = [](Expr a, Expr b) { return Equal(a, b) != 0; };
  if (output.dtype() == declared.dtype &&
      std::ranges::equal(output.dims(), *declared.dims, may_be_equal))
    return;
  throw Error(Code::kShapeMismatch, "output_desc {} says {}, but the op gives {}", output.port(),
              ToString(declared), ToString(output.type()));
}

// Lists give Cast this attribute of TensorFlow's, which matters only where floats are narrowed.
void RefuseTruncation(const Node& cast) {
  const DataType from = cast.input(0)->dtype();
  const DataType to = cast.output()->dtype();
  if (!IsFloat(from) || !IsFloat(to) || from == to || SizeOf(to) > SizeOf(from)) return;
  throw Error(Code::kUnsupported,
              "Cast rounds to the nearest {}, and cannot truncate; set 'truncate' to false",
              Name(to));
}

std::unique_ptr<Graph> MakeGraph(const json& entry) {
  auto graph = std::make_unique<Graph>();
  const json& outputs = entry.at("output_desc");
  NodeSpec spec = {.def = OperatorFactory::Get(entry.at("op").get<std::string>())};
  const bool dynamic =
      std::ranges::count(spec.def->outputs, PortDef::Arity::kDynamic, &PortDef::arity) > 0;
  if (dynamic) spec.output_count = outputs.size();
  for (const json& desc : entry.at("input_desc"))
    spec.inputs.push_back(AddOperand(*graph, desc, spec.inputs.size()));
  bool truncates = false;
  for (const json& attr : entry.value("attr", json::array())) {
    RequireKeysAmong(attr, {"name", "type", "value"});
    const auto name = attr.at("name").get<std::string>();
    if (spec.def->name == "Cast" && name == "truncate") {
      truncates = truncates || attr.at("value").get<bool>();
      continue;
    }
    if (spec.def->FindAttr(name) == nullptr)
      throw Error(Code::kInvalidArgument, "{} has no attribute '{}'", spec.def->name, name);
    if (spec.attrs.contains(name))
      throw Error(Code::kInvalidArgument, "the attribute '{}' is given twice; keep one", name);
    spec.attrs[name] = ParseAttr(attr);
  }
  Node& node = graph->AddNode(std::move(spec));
  InferNode(node);
  if (truncates) RefuseTruncation(node);
  std::vector<Value*> results;
  for (size_t port = 0; port < outputs.size(); ++port) {
    const std::string name = outputs[port].value("name", Text("output_{}", port));
    const TensorType declared = ParseDesc(outputs[port], name);
    if (declared.dtype == DataType::kUndefined) continue;
    RequireDeclaredType(*results.emplace_back(node.output(port)), declared);
    graph->SetName(*results.back(), name);
  }
  graph->SetOutputs(std::move(results));
  return graph;
}

std::string FileName(const json& entry, size_t number) {
  RequireKeysAmong(entry, {"op", "name", "input_desc", "output_desc", "attr", "compile_flag"});
  std::string name = Text("{}_{}", number, entry.at("op").get<std::string>());
  for (const char* side : {"input_desc", "output_desc"}) {
    for (const json& desc : entry.at(side)) {
      const TensorType type = ParseDesc(desc, side);
      name += Text("_{}_{}", static_cast<int>(type.dtype), static_cast<int>(type.format));
      for (const int64_t size : desc.value("shape", Ints())) name += Text("_{}", size);
    }
  }
  name = entry.value("name", name);
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    throw Error(Code::kInvalidArgument, "'{}' cannot be the name of a file in --output", name);
  }
  return name + ".om";
}

}  // namespace

void CompileSingleOps(const std::string& json_path, const CompileOptions& options,
                      const std::string& folder) {
  const std::string flag = "--singleop=" + json_path;
  const json entries = ParseHandWrittenJson(ReadTextFile(json_path, flag), flag);
  if (!entries.is_array() || entries.empty())
    throw Error(Code::kInvalidArgument, "{}: it must hold a list of ops", flag);
  CompileOptions with_outputs = options;
  with_outputs.files.Reads("--singleop", json_path);
  std::vector<std::filesystem::path> paths;
  std::set<std::filesystem::path> taken;
  std::vector<ModelSource> sources;
  std::vector<std::vector<std::byte>> oms;
  std::string place;  // For messages.
  try {
    for (const json& entry : entries) {
      place = Text("{}, entry {}", flag, paths.size());
      const auto path = std::filesystem::path(folder) / FileName(entry, paths.size());
      if (!taken.insert(path).second) {
        throw Error(Code::kInvalidArgument, "an earlier entry is also named {}",
                    path.filename().string());
      }
      with_outputs.files.Writes("its OM", paths.emplace_back(path));
      sources.emplace_back(GraphMaker([&, own_place = place] {
        place = own_place;
        return MakeGraph(entry);
      }));
    }
    place = flag;
    oms = CompileEach(sources, with_outputs);
  } catch (const json::exception& error) {
    throw Error(Code::kInvalidArgument, "{}: {}", place, error.what());
  } catch (const Error& error) {
    throw Error(error.code(), "{}: {}", place, error.what());
  }
  for (size_t i = 0; i < oms.size(); ++i) {
    rt2::AtomicFile om(paths[i]);
    om.Write(oms[i]);
    om.Commit();
  }
}

}  // namespace ge
