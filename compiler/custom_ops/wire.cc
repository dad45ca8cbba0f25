#include "compiler/custom_ops/wire.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/custom_ops/message_json.h"
#include "compiler/serial/json.h"
#include "runtime_rt2/base/error.h"

// A message that leaves out a field must not compile.
#pragma GCC diagnostic error "-Wmissing-field-initializers"

namespace ge {
namespace {

using message::RefuseAnswer;
using rt2::Code;
using rt2::Error;
using rt2::Text;

template <class Answer>
Answer Parse(std::string_view text) {
  try {
    const nlohmann::json answer = ParseJson(text);
    RequireIntegers(answer);  // Floats travel as text.
    return message::Decode<Answer>(answer);
  } catch (const nlohmann::json::exception& error) {
    RefuseAnswer(error.what());
  }
}

// A model's names need not be valid UTF-8.
std::string Dump(const message::Message auto& value) {
  return message::Encode(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class Request>
Request::Answer Ask(const PythonPart& part, std::string_view callback, const Request& request) {
  return Parse<typename Request::Answer>(
      part.host->Query(part.plugin, Text("{} of {}", callback, part.op_type), Dump(request)));
}

std::vector<std::string> Spell(const std::vector<PortDef>& ports) {
  constexpr const char* kMarks[] = {"", "?", "*"};
  std::vector<std::string> spellings;
  for (const PortDef& port : ports) {
    spellings.push_back(port.name + kMarks[static_cast<size_t>(port.arity)]);
  }
  return spellings;
}

message::Signature SignatureOf(const Prototype& prototype) {
  std::vector<message::AttrDeclaration> attrs;
  for (const AttrDef& attr : prototype.attrs) {
    attrs.push_back({attr.name, std::string(PythonName(attr.type)), attr.default_value});
  }
  return {.op = prototype.op_type,
          .inputs = Spell(prototype.inputs),
          .outputs = Spell(prototype.outputs),
          .attrs = std::move(attrs),
          .aliases = prototype.aliases};
}

Prototype ReadPrototype(const message::Signature& signature) {
  Prototype prototype;
  prototype.op_type = signature.op;
  prototype.aliases = signature.aliases;
  for (const std::string& port : signature.inputs) prototype.inputs.emplace_back(port.c_str());
  for (const std::string& port : signature.outputs) prototype.outputs.emplace_back(port.c_str());
  for (const message::AttrDeclaration& attr : signature.attrs) {
    prototype.attrs.emplace_back(attr.name, AttrTypeNamed(attr.type)).default_value = attr.default_;
  }
  return prototype;
}

Attrs DeclaredAttrs(const Node& node) {
  Attrs attrs;
  for (const AttrDef& def : node.def().attrs) attrs.emplace(def.name, *node.FindAttr(def.name));
  return attrs;
}

// A size that is not among `sizes` is written as -1.
message::TensorRef Describe(const Value& value, const Dims& sizes) {
  std::vector<message::Dim> dims;
  for (const Expr dim : value.dims()) {
    const auto open = std::ranges::find(sizes, dim);
    dims.push_back(open != sizes.end() ? message::Dim(Text("s{}", open - sizes.begin()))
                                       : message::Dim(dim.constant().value_or(-1)));
  }
  return {.dtype = value.dtype(), .dims = std::move(dims), .addr = 0};
}

message::TensorRef Describe(const OmkitTensor& tensor) {
  return {.dtype = static_cast<DataType>(tensor.dtype),
          .dims = {tensor.dims, tensor.dims + tensor.rank},
          .addr = reinterpret_cast<uintptr_t>(tensor.data)};
}

std::vector<message::Port> DescribePorts(const std::vector<PortDef>& ports,
                                         const std::vector<PortRange>& ranges,
                                         std::span<Value* const> values, const Dims& sizes) {
  std::vector<message::Port> described(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    std::vector<message::TensorRef> parts;
    for (size_t port = ranges[i].first; port < ranges[i].first + ranges[i].count; ++port) {
      if (port >= values.size() || values[port] == nullptr) continue;
      parts.push_back(Describe(*values[port], sizes));
    }
    if (ports[i].arity == PortDef::Arity::kDynamic) {
      described[i] = std::move(parts);
    } else if (!parts.empty()) {
      described[i] = std::move(parts[0]);
    }
  }
  return described;
}

message::OpNode DescribeNode(const Node& node, const Dims& sizes) {
  return {.inputs = DescribePorts(node.def().inputs, InputRanges(node), node.inputs(), sizes),
          .attrs = DeclaredAttrs(node)};
}

message::OpNode DescribeNode(const Node& node) { return DescribeNode(node, OpenSizes(node)); }

template <class Items>
auto At(const Items& items, size_t index) {
  if (index >= items.size()) RefuseAnswer("it refers to something that it lacks");
  return items[index];
}

// Reads the table of terms that an answer begins with, and then what refers to its rows.
class TraceReader {
 public:
  TraceReader(const std::vector<message::TermRow>& rows, const Dims& sizes) {
    for (const message::TermRow& row : rows) terms_.push_back(ReadRow(row, sizes));
  }

  Outcome ReadOutcome(message::TracedPath path) const {
    Outcome outcome{};
    outcome.when = At(terms_, path.when);
    if (path.exact_if) outcome.exact_if = At(terms_, *path.exact_if);
    std::visit([&](auto& ending) { Read(std::move(ending), outcome); }, path.ending);
    return outcome;
  }

 private:
  Expr ReadRow(const message::TermRow& row, const Dims& sizes) const {
    const auto& [kind, operands] = row;
    if (kind == Expr::Kind::kConstant) return At(operands, 0);
    if (kind == Expr::Kind::kSymbol) return At(sizes, At(operands, 0));
    return Combine(kind, Terms(operands));
  }

  template <class Rows>
  Dims Terms(const Rows& rows) const {
    Dims terms;
    for (const size_t row : rows) terms.push_back(At(terms_, row));
    return terms;
  }

  void Read(const message::GivesTypes& ending, Outcome& outcome) const {
    for (const std::vector<message::OutputType>& port : ending.outputs) {
      std::vector<TensorType>& types = outcome.outputs.emplace_back();
      for (const message::OutputType& type : port) types.push_back({type.dtype, Terms(type.dims)});
    }
  }

  void Read(message::GivesSteps ending, Outcome& outcome) const {
    for (message::Step& step : ending.steps) {
      outcome.steps.push_back(
          {step.op, step.inputs, std::move(step.attrs), Terms(step.sizes), step.line});
    }
    outcome.results = std::move(ending.results);
    outcome.problem = std::move(ending.branches);
  }

  void Read(const message::Raises& ending, Outcome& outcome) const {
    outcome.kind = Outcome::Kind::kRaises;
    outcome.refusal = {Not(outcome.when), ending.texts, Terms(ending.values)};
  }

  static void Read(const message::Malformed& ending, Outcome& outcome) {
    outcome.kind = Outcome::Kind::kMalformed;
    outcome.problem = ending.problem;
  }

  static void Read(const message::Untraceable& ending, Outcome& outcome) {
    outcome.kind = Outcome::Kind::kUntraceable;
    outcome.problem = ending.problem;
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

Trace ReadTrace(message::TraceAnswer answer, const Node& node, bool of_body) {
  const TraceReader reader(answer.terms, OpenSizes(node));
  Trace trace;
  for (message::TracedPath& path : answer.paths) {
    Outcome outcome = reader.ReadOutcome(std::move(path));
    if (!IsWellFormed(outcome, node, of_body)) RefuseAnswer("it does not fit the node");
    if (outcome.when != 0) trace.push_back(std::move(outcome));
  }
  if (trace.empty()) RefuseAnswer("none of its cases can hold");
  return trace;
}

template <class Request>
Trace AskForTrace(const PythonPart& part, const Node& node, const Request& request) {
  const bool of_body = Request::kKind == message::RequestKind::kBody;
  return ReadTrace(Ask(part, of_body ? "body" : "infer_meta", request), node, of_body);
}

PythonPart ReadPart(PluginHost& host, const Plugin& plugin, const message::Part& part) {
  if (part.prototype.has_value() != (part.kind == PythonPart::Kind::kPrototype)) {
    RefuseAnswer("a prototype is missing or out of place");
  }
  return {.kind = part.kind,
          .host = &host,
          .plugin = plugin,
          .op_type = part.op,
          .where = part.where,
          .prototype = part.prototype ? ReadPrototype(*part.prototype) : Prototype(),
          .doc = part.doc,
          .methods = part.methods,
          .opsets = part.opsets,
          .target = part.target};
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
  std::vector<PythonPart> parts;
  for (const message::Part& part : Parse<std::vector<message::Part>>(registrations)) {
    parts.push_back(ReadPart(host, plugin, part));
  }
  return parts;
}

bool SamePrototype(const Prototype& a, const Prototype& b) {
  return message::Encode(SignatureOf(a)) == message::Encode(SignatureOf(b));
}

void CheckSignature(const PythonPart& part, const Prototype& prototype) {
  Ask(part, "signature", message::CheckRequest{part.op_type, SignatureOf(prototype)});
}

Trace TraceInferMeta(const PythonPart& part, const Node& node) {
  return AskForTrace(part, node, message::InferRequest{part.op_type, DescribeNode(node)});
}

Trace TabulateInferMeta(const PythonPart& part, const Node& node, const std::vector<Ints>& cases) {
  return AskForTrace(part, node, message::TableRequest{part.op_type, DescribeNode(node), cases});
}

Trace OutlineInferMeta(const PythonPart& part, const Node& node) {
  return AskForTrace(part, node, message::OutlineRequest{part.op_type, DescribeNode(node)});
}

Trace TraceBody(const PythonPart& part, const Node& node) {
  std::vector<DataType> types;
  for (const Value* output : node.outputs()) types.push_back(output->dtype());
  return AskForTrace(part, node, message::BodyRequest{part.op_type, DescribeNode(node), types});
}

Trace ReadBodyTrace(std::string_view answer, const Node& node) {
  return ReadTrace(Parse<message::BodyRequest::Answer>(answer), node, true);
}

std::vector<std::string> PrepareImplementation(const PythonPart& part, const Node& node,
                                               const std::string& soc_version) {
  const message::PrepareRequest request = {
      .op = part.op_type,
      .node = DescribeNode(node, {}),
      .outputs = DescribePorts(node.def().outputs, OutputRanges(node), node.outputs(), {}),
      .options = {{"ge.socVersion", soc_version}}};
  return Ask(part, "implementation", request).kernels;
}

ParsedNode ParseOnnxNode(const PythonPart& part, const ForeignNode& node) {
  // Most plug-ins never look at names, and without them one answer serves many nodes.
  message::OnnxRequest request = {part.op_type, node.opset, node.attrs, std::nullopt};
  std::optional<message::OnnxTarget> target = Ask(part, "ONNX plug-in", request).target;
  if (!target) {
    request.names = {.name = node.name, .inputs = node.input_names, .outputs = node.output_names};
    target = Ask(part, "ONNX plug-in", request).target;
  }
  if (!target) RefuseAnswer("it asks for the names that it was given");
  return *std::move(target);
}

std::string DescribePythonStep(const Prototype& prototype, const Node& node,
                               message::Function function) {
  std::vector<size_t> counts;
  for (const PortRange& range : InputRanges(node)) counts.push_back(range.count);
  return Dump(message::PythonStep{function, SignatureOf(prototype), DeclaredAttrs(node), counts});
}

std::string DescribeTensors(const OmkitCall& call) {
  message::CallRequest request;
  for (const OmkitTensor& x : std::span(call.inputs, call.input_count)) {
    request.inputs.push_back(x.dtype == OMKIT_ABSENT ? message::Port() : Describe(x));
  }
  for (const OmkitTensor& y : std::span(call.outputs, call.output_count)) {
    request.outputs.push_back(Describe(y));
  }
  return Dump(request);
}

void ReadOutputTypes(std::string_view answer, OmkitCall& call) {
  const std::vector<message::OutputType> types =
      Parse<message::CallRequest::Answer>(answer).outputs;
  if (std::cmp_not_equal(types.size(), call.output_count)) {
    throw Error(Code::kPluginFailed, "it gave {} outputs, but the model expects {}", types.size(),
                call.output_count);
  }
  for (size_t i = 0; i < types.size(); ++i) {
    call.outputs[i] = rt2::ToOmkitTensor(types[i].dtype, types[i].dims, call.outputs[i].data);
  }
}

}  // namespace ge
