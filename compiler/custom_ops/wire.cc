#include "compiler/custom_ops/wire.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "compiler/custom_ops/attribute_json.h"
#include "compiler/serial/json.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using nlohmann::json;
using rt2::Code;
using rt2::Error;
using rt2::Text;

[[noreturn]] void RefuseAnswer(std::string_view problem) {
  throw Error(Code::kPluginFailed, "the answer of a custom op cannot be read: {}", problem);
}

template <class Read>
auto Parse(std::string_view text, Read read) {
  try {
    const json answer = ParseJson(text);
    RequireIntegers(answer);  // Floats travel as text.
    return read(answer);
  } catch (const json::exception& error) {
    RefuseAnswer(error.what());
  } catch (const std::out_of_range&) {
    RefuseAnswer("it refers to something that it lacks");
  }
}

// A model's names need not be valid UTF-8.
std::string Dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string Ask(const PythonPart& part, std::string_view callback, const char* kind, json request) {
  request["kind"] = kind;
  request["op"] = part.op_type;
  return part.host->Query(part.plugin, Text("{} of {}", callback, part.op_type), Dump(request));
}

json PortsToJson(const std::vector<PortDef>& ports) {
  constexpr const char* kMarks[] = {"", "?", "*"};
  json spellings = json::array();
  for (const PortDef& port : ports) {
    spellings.push_back(port.name + kMarks[static_cast<size_t>(port.arity)]);
  }
  return spellings;
}

json ToJson(const Prototype& prototype) {
  json attrs = json::array();
  for (const AttrDef& attr : prototype.attrs) {
    attrs.push_back({{"name", attr.name}, {"type", PythonName(attr.type)}});
    if (attr.default_value) attrs.back()["default"] = AttrToJson(*attr.default_value);
  }
  return {{"op", prototype.op_type},
          {"inputs", PortsToJson(prototype.inputs)},
          {"outputs", PortsToJson(prototype.outputs)},
          {"attrs", attrs},
          {"aliases", prototype.aliases}};
}

Prototype ReadPrototype(const json& encoded) {
  Prototype prototype = {.op_type = encoded.at("op"), .aliases = encoded.at("aliases")};
  for (const std::string port : encoded.at("inputs")) prototype.inputs.emplace_back(port.c_str());
  for (const std::string port : encoded.at("outputs")) prototype.outputs.emplace_back(port.c_str());
  for (const json& attr : encoded.at("attrs")) {
    prototype.attrs.emplace_back(attr.at("name"), AttrTypeNamed(attr.at("type")));
    if (attr.contains("default")) prototype.attrs.back().default_value = ReadAttr(attr["default"]);
  }
  return prototype;
}

json AttrsToJson(const Attrs& attrs) {
  json encoded = json::object();
  for (const auto& [name, value] : attrs) encoded[name] = AttrToJson(value);
  return encoded;
}

Attrs ReadAttrs(const json& encoded) {
  Attrs attrs;
  for (const auto& [name, value] : encoded.items()) attrs.emplace(name, ReadAttr(value));
  return attrs;
}

json DeclaredAttrs(const Node& node) {
  Attrs attrs;
  for (const AttrDef& def : node.def().attrs) attrs.emplace(def.name, *node.FindAttr(def.name));
  return AttrsToJson(attrs);
}

// A size that is not among `sizes` is written as -1.
json Describe(const Value* value, const Dims& sizes) {
  if (value == nullptr) return nullptr;
  json dims = json::array();
  for (const Expr dim : value->dims()) {
    const auto open = std::ranges::find(sizes, dim);
    dims.push_back(open != sizes.end() ? json(Text("s{}", open - sizes.begin()))
                                       : json(dim.constant().value_or(-1)));
  }
  return {{"dtype", value->dtype()}, {"dims", dims}};
}

json DescribePorts(const std::vector<PortDef>& ports, const std::vector<PortRange>& ranges,
                   std::span<Value* const> values, const Dims& sizes) {
  json described = json::array();
  for (size_t i = 0; i < ports.size(); ++i) {
    json parts = json::array();
    for (size_t port = ranges[i].first; port < ranges[i].first + ranges[i].count; ++port) {
      parts.push_back(Describe(port < values.size() ? values[port] : nullptr, sizes));
    }
    described.push_back(ports[i].arity == PortDef::Arity::kDynamic ? parts : parts[0]);
  }
  return described;
}

json DescribeNode(const Node& node, const Dims& sizes) {
  return {{"inputs", DescribePorts(node.def().inputs, InputRanges(node), node.inputs(), sizes)},
          {"attrs", DeclaredAttrs(node)}};
}

// Reads the table of terms that an answer begins with, and then what refers to its rows.
class TraceReader {
 public:
  TraceReader(const json& rows, const Dims& sizes) {
    for (const json& row : rows) terms_.push_back(ReadRow(row, sizes));
  }

  Outcome ReadOutcome(const json& path) const {
    Outcome outcome = {.kind = Outcome::Kind::kReturns, .when = terms_.at(path.at("when"))};
    if (path.contains("exact_if")) outcome.exact_if = terms_.at(path["exact_if"]);
    if (path.contains("untraceable")) {
      outcome.kind = Outcome::Kind::kUntraceable;
      outcome.problem = path["untraceable"];
    } else if (path.contains("malformed")) {
      outcome.kind = Outcome::Kind::kMalformed;
      outcome.problem = path["malformed"];
    } else if (path.contains("raises")) {
      outcome.kind = Outcome::Kind::kRaises;
      outcome.refusal = {Not(outcome.when), path["raises"], Terms(path.at("values"))};
    } else if (path.contains("outputs")) {
      for (const json& port : path["outputs"]) outcome.outputs.push_back(ReadPort(port));
    } else {
      for (const json& step : path.at("steps")) outcome.steps.push_back(ReadStep(step));
      path.at("results").get_to(outcome.results);
      outcome.problem = path.at("branches");
    }
    return outcome;
  }

 private:
  Expr ReadRow(const json& row, const Dims& sizes) const {
    using enum Expr::Kind;
    static const std::map<std::string, Expr::Kind> kKinds = {
        {"sum", kSum},   {"product", kProduct}, {"div", kFloorDiv},        {"mod", kFloorMod},
        {"min", kMin},   {"max", kMax},         {"broadcast", kBroadcast}, {"equal", kEqual},
        {"less", kLess}, {"select", kSelect}};
    if (row.at(0) == "const") return row.at(1).get<int64_t>();
    if (row[0] == "size") return sizes.at(row.at(1));
    return Combine(kKinds.at(row[0]), Terms(json(row.begin() + 1, row.end())));
  }

  Dims Terms(const json& rows) const {
    Dims terms;
    for (const size_t row : rows) terms.push_back(terms_.at(row));
    return terms;
  }

  std::vector<TensorType> ReadPort(const json& port) const {
    std::vector<TensorType> types;
    for (const json& desc : port.is_array() ? port : json::array({port})) {
      types.push_back({desc.at("dtype"), Terms(desc.at("dims"))});
    }
    return types;
  }

  BodyStep ReadStep(const json& step) const {
    return {step.at("op"), step.at("inputs"), ReadAttrs(step.at("attrs")), Terms(step.at("sizes"))};
  }

  Dims terms_;
};

bool HasItsOperands(const BodyStep& step, const Node& node) {
  const int64_t first = step.sizes.empty() ? -1 : step.sizes[0].constant().value_or(-1);
  if (step.op == "Input") return first >= 0 && node.input(first) != nullptr;
  if (step.op == "Size" || step.op == "Iota") return !step.sizes.empty();
  if (step.op == "Slice") return !step.inputs.empty() && step.sizes.size() == 4 && first >= 0;
  return (step.op != "Reshape" && step.op != "Exponent") || !step.inputs.empty();
}

// An answer may come from a shared cache, so nothing that Python guarantees is taken on trust.
bool IsWellFormed(const Outcome& outcome, const Node& node, bool of_body) {
  if (outcome.kind == Outcome::Kind::kRaises) return !outcome.refusal.texts.empty();
  if (outcome.kind != Outcome::Kind::kReturns) return true;
  if (!of_body) return outcome.outputs.size() == node.def().outputs.size();
  size_t made = 0;
  const auto is_made = [&](size_t step) { return step < made; };
  for (const BodyStep& step : outcome.steps) {
    if (!std::ranges::all_of(step.inputs, is_made) || !HasItsOperands(step, node)) return false;
    ++made;
  }
  return std::ranges::all_of(outcome.results, is_made);
}

Trace ReadTrace(std::string_view text, const Node& node, bool of_body) {
  return Parse(text, [&](const json& answer) {
    const TraceReader reader(answer.at("terms"), OpenSizes(node));
    Trace trace;
    for (const json& path : answer.at("paths")) {
      Outcome outcome = reader.ReadOutcome(path);
      if (!IsWellFormed(outcome, node, of_body)) RefuseAnswer("it does not fit the node");
      if (outcome.when != 0) trace.push_back(std::move(outcome));
    }
    if (trace.empty()) RefuseAnswer("none of its cases can hold");
    return trace;
  });
}

Trace AskForTrace(const PythonPart& part, const Node& node, const char* kind,
                  const json& more = json::object()) {
  json request = DescribeNode(node, OpenSizes(node));
  request.update(more);
  const bool of_body = part.kind == PythonPart::Kind::kBody;
  const char* callback = of_body ? "body" : "infer_meta";
  return ReadTrace(Ask(part, callback, kind, std::move(request)), node, of_body);
}

PythonPart ReadPart(PluginHost& host, const Plugin& plugin, const json& entry) {
  using enum PythonPart::Kind;
  static const std::map<std::string, PythonPart::Kind> kKinds = {
      {"prototype", kPrototype},
      {"body", kBody},
      {"implementation", kImplementation},
      {"onnx", kOnnxPlugin}};
  const PythonPart::Kind kind = kKinds.at(entry.at("kind"));
  return {.kind = kind,
          .host = &host,
          .plugin = plugin,
          .op_type = entry.at("op"),
          .where = entry.at("where"),
          .prototype = kind == kPrototype ? ReadPrototype(entry.at("prototype")) : Prototype(),
          .doc = entry.value("doc", ""),
          .methods = entry.value("methods", std::vector<std::string>()),
          .opsets = entry.value("opsets", Ints()),
          .target = entry.value("target", "")};
}

json DescribeTensors(std::span<const OmkitTensor> tensors) {
  json described = json::array();
  for (const OmkitTensor& tensor : tensors) {
    const json desc = {{"dtype", tensor.dtype},
                       {"dims", Ints(tensor.dims, tensor.dims + tensor.rank)},
                       {"addr", reinterpret_cast<uintptr_t>(tensor.data)}};
    described.push_back(tensor.dtype == OMKIT_ABSENT ? json() : desc);
  }
  return described;
}

}  // namespace

Dims OpenSizes(const Node& node) {
  Dims sizes;
  for (const Value* input : node.inputs()) {
    for (const Expr dim : input != nullptr ? input->dims() : Dims()) {
      if (!dim.is_constant() && std::ranges::count(sizes, dim) == 0) sizes.push_back(dim);
    }
  }
  return sizes;
}

std::vector<PythonPart> ReadRegistrations(PluginHost& host, const Plugin& plugin,
                                          std::string_view registrations) {
  if (registrations.empty()) return {};
  return Parse(registrations, [&](const json& entries) {
    std::vector<PythonPart> parts;
    for (const json& entry : entries) parts.push_back(ReadPart(host, plugin, entry));
    return parts;
  });
}

bool SamePrototype(const Prototype& a, const Prototype& b) { return ToJson(a) == ToJson(b); }

void CheckSignature(const PythonPart& part, const Prototype& prototype) {
  Ask(part, "signature", "check", {{"prototype", ToJson(prototype)}});
}

Trace TraceInferMeta(const PythonPart& part, const Node& node) {
  return AskForTrace(part, node, "infer");
}

Trace TabulateInferMeta(const PythonPart& part, const Node& node, const std::vector<Ints>& cases) {
  return AskForTrace(part, node, "table", {{"cases", cases}});
}

Trace OutlineInferMeta(const PythonPart& part, const Node& node) {
  return AskForTrace(part, node, "outline");
}

Trace TraceBody(const PythonPart& part, const Node& node) {
  json types = json::array();
  for (const Value* output : node.outputs()) types.push_back(output->dtype());
  return AskForTrace(part, node, "body", {{"result_types", types}});
}

Trace ReadBodyTrace(std::string_view answer, const Node& node) {
  return ReadTrace(answer, node, true);
}

std::vector<std::string> PrepareImplementation(const PythonPart& part, const Node& node,
                                               const std::string& soc_version) {
  json request = DescribeNode(node, {});
  request["outputs"] = DescribePorts(node.def().outputs, OutputRanges(node), node.outputs(), {});
  request["options"]["ge.socVersion"] = soc_version;
  return Parse(Ask(part, "implementation", "prepare", std::move(request)),
               [](const json& answer) -> std::vector<std::string> { return answer.at("kernels"); });
}

ParsedNode ParseOnnxNode(const PythonPart& part, const ForeignNode& node) {
  json request = {{"opset", node.opset}, {"attrs", AttrsToJson(node.attrs)}};
  const auto ask = [&] {
    return Parse(Ask(part, "ONNX plug-in", "onnx", request), [](const json& answer) {
      if (answer.contains("needs_names")) return std::optional<ParsedNode>();
      return std::optional<ParsedNode>({ReadAttrs(answer.at("attrs")), answer.at("input_counts"),
                                        answer.at("output_counts"), answer.at("graph")});
    });
  };
  // Most plug-ins never look at names, and without them one answer serves many nodes.
  if (std::optional<ParsedNode> parsed = ask()) return *std::move(parsed);
  request["names"] = {
      {"name", node.name}, {"inputs", node.input_names}, {"outputs", node.output_names}};
  if (std::optional<ParsedNode> parsed = ask()) return *std::move(parsed);
  RefuseAnswer("it asks for the names that it was given");
}

std::string DescribePythonStep(const Prototype& prototype, const Node& node,
                               std::string_view function) {
  std::vector<size_t> input_counts;
  for (const PortRange& range : InputRanges(node)) input_counts.push_back(range.count);
  return Dump({{"function", function},
               {"prototype", ToJson(prototype)},
               {"attrs", DeclaredAttrs(node)},
               {"input_counts", input_counts}});
}

std::string DescribeTensors(const OmkitCall& call) {
  return Dump(json::array({DescribeTensors({call.inputs, call.inputs + call.input_count}),
                           DescribeTensors({call.outputs, call.outputs + call.output_count})}));
}

void ReadOutputTypes(std::string_view answer, OmkitCall& call) {
  Parse(answer, [&](const json& types) {
    if (std::cmp_not_equal(types.size(), call.output_count)) {
      throw Error(Code::kPluginFailed, "it gave {} outputs, but the model expects {}", types.size(),
                  call.output_count);
    }
    for (size_t i = 0; i < types.size(); ++i) {
      call.outputs[i] = rt2::ToOmkitTensor(types[i].at("dtype"), types[i].at("dims").get<Ints>(),
                                           call.outputs[i].data);
    }
  });
}

}  // namespace ge
