// The schema of what Bridge::Query, BindOp, CallOp and Registrations::ops carry. These messages are
// stored in the cache or in an OM, so they travel as bytes: see message_json.h.
//
// ge/_op_messages.py is generated from this file, by tests/support/op_messages.py.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/custom_ops/custom_op.h"

// Makes a struct a message. A field travels under its name, less a trailing underscore.
#define GE_FIELDS(...)                                          \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto Fields() { return std::tie(__VA_ARGS__); }               \
  auto Fields() const { return std::tie(__VA_ARGS__); }

namespace ge::message {

// What an enum's values travel as, in their order.
template <class Enum>
inline constexpr std::string_view kSpellings;

// Registrations.

using PartKind = PythonPart::Kind;
template <>
inline constexpr std::string_view kSpellings<PartKind> = "prototype body implementation onnx";

// An Attr travels as its type's name and its value. This is the value of a tensor.
struct TensorValue {
  DataType dtype;
  Ints dims;
  std::string hex;
  GE_FIELDS(dtype, dims, hex)
};

struct AttrDeclaration {
  std::string name;
  std::string type;  // As Python writes it.
  std::optional<Attr> default_;
  GE_FIELDS(name, type, default_)
};

struct Signature {
  std::string op;
  std::vector<std::string> inputs;  // Names, each followed by ? if optional or * if dynamic.
  std::vector<std::string> outputs;
  std::vector<AttrDeclaration> attrs;
  std::vector<std::pair<size_t, size_t>> aliases;
  GE_FIELDS(op, inputs, outputs, attrs, aliases)
};

// A PythonPart. Registrations::ops is a list of these.
struct Part {
  PartKind kind;
  std::string op;
  std::string where;
  std::optional<Signature> prototype;
  std::string doc;
  std::vector<std::string> methods;
  Ints opsets;
  std::string target;
  GE_FIELDS(kind, op, where, prototype, doc, methods, opsets, target)
};

// Requests. Each names the type of its answer.

enum class RequestKind : uint8_t { kCheck, kInfer, kTable, kOutline, kBody, kPrepare, kOnnx };
template <>
inline constexpr std::string_view kSpellings<RequestKind> =
    "check infer table outline body prepare onnx";

using Dim = std::variant<int64_t, std::string>;  // Open sizes are "s0", "s1" and so on.

struct TensorRef {
  DataType dtype;
  std::vector<Dim> dims;
  uintptr_t addr;  // 0 at compile time.
  GE_FIELDS(dtype, dims, addr)
};

using Port = std::variant<std::nullptr_t, TensorRef, std::vector<TensorRef>>;

struct OpNode {
  std::vector<Port> inputs;
  Attrs attrs;
  GE_FIELDS(inputs, attrs)
};

struct CheckRequest {
  static constexpr auto kKind = RequestKind::kCheck;
  using Answer = struct CheckAnswer;
  std::string op;
  Signature prototype;
  GE_FIELDS(op, prototype)
};

struct InferRequest {
  static constexpr auto kKind = RequestKind::kInfer;
  using Answer = struct TraceAnswer;
  std::string op;
  OpNode node;
  GE_FIELDS(op, node)
};

struct TableRequest {
  static constexpr auto kKind = RequestKind::kTable;
  using Answer = TraceAnswer;
  std::string op;
  OpNode node;
  std::vector<Ints> cases;
  GE_FIELDS(op, node, cases)
};

struct OutlineRequest {
  static constexpr auto kKind = RequestKind::kOutline;
  using Answer = TraceAnswer;
  std::string op;
  OpNode node;
  GE_FIELDS(op, node)
};

struct BodyRequest {
  static constexpr auto kKind = RequestKind::kBody;
  using Answer = TraceAnswer;
  std::string op;
  OpNode node;
  std::vector<DataType> result_types;
  GE_FIELDS(op, node, result_types)
};

struct PrepareRequest {
  static constexpr auto kKind = RequestKind::kPrepare;
  using Answer = struct PrepareAnswer;
  std::string op;
  OpNode node;
  std::vector<Port> outputs;
  std::map<std::string, std::string> options;
  GE_FIELDS(op, node, outputs, options)
};

struct OnnxNames {
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  GE_FIELDS(name, inputs, outputs)
};

struct OnnxRequest {
  static constexpr auto kKind = RequestKind::kOnnx;
  using Answer = struct OnnxAnswer;
  std::string op;
  int64_t opset;
  Attrs attrs;
  std::optional<OnnxNames> names;
  GE_FIELDS(op, opset, attrs, names)
};

using Request = std::variant<CheckRequest, InferRequest, TableRequest, OutlineRequest, BodyRequest,
                             PrepareRequest, OnnxRequest>;

// Answers.

struct CheckAnswer {  // A signature that does not fit raises.
  GE_FIELDS()
};

struct PrepareAnswer {
  std::vector<std::string> kernels;
  GE_FIELDS(kernels)
};

// What an ONNX plug-in made of a node.
struct OnnxTarget {
  Attrs attrs;
  std::map<std::string, int64_t> input_counts;  // Of dynamic ports, by name.
  std::map<std::string, int64_t> output_counts;
  std::string graph;  // In text form, if the plug-in decomposes.
  GE_FIELDS(attrs, input_counts, output_counts, graph)
};

struct OnnxAnswer {
  std::optional<OnnxTarget> target;  // Absent if the plug-in needs the node's names.
  GE_FIELDS(target)
};

using TermKind = Expr::Kind;
template <>
inline constexpr std::string_view kSpellings<TermKind> =
    "const size sum product div mod min max broadcast equal less select";

// The operands are earlier rows, or the one number of a constant or an open size. It is no struct,
// since WeightBytesInAnswer would miss constants that objects keep apart.
using TermRow = std::pair<TermKind, Ints>;
using Row = size_t;  // Of TraceAnswer::terms.

enum class EndingKind : uint8_t { kTypes, kSteps, kRaises, kMalformed, kUntraceable };
template <>
inline constexpr std::string_view kSpellings<EndingKind> =
    "types steps raises malformed untraceable";

struct OutputType {
  DataType dtype;
  Ints dims;  // Rows in a trace, and sizes in the answer of a call.
  GE_FIELDS(dtype, dims)
};

struct GivesTypes {
  static constexpr auto kKind = EndingKind::kTypes;
  std::vector<std::vector<OutputType>> outputs;  // For each port.
  GE_FIELDS(outputs)
};

struct Step {
  std::string op;
  std::vector<size_t> inputs;
  Attrs attrs;
  std::vector<Row> sizes;
  std::string line;  // Such as "ops.py:12", or empty.
  GE_FIELDS(op, inputs, attrs, sizes, line)
};

struct GivesSteps {
  static constexpr auto kKind = EndingKind::kSteps;
  std::vector<Step> steps;
  std::vector<size_t> results;
  std::string branches;
  GE_FIELDS(steps, results, branches)
};

struct Raises {
  static constexpr auto kKind = EndingKind::kRaises;
  std::vector<std::string> texts;  // The values go between them.
  std::vector<Row> values;
  GE_FIELDS(texts, values)
};

struct Malformed {
  static constexpr auto kKind = EndingKind::kMalformed;
  std::string problem;
  GE_FIELDS(problem)
};

struct Untraceable {
  static constexpr auto kKind = EndingKind::kUntraceable;
  std::string problem;
  GE_FIELDS(problem)
};

using Ending = std::variant<GivesTypes, GivesSteps, Raises, Malformed, Untraceable>;

struct TracedPath {
  Row when;
  std::optional<Row> exact_if;
  Ending ending;
  GE_FIELDS(when, exact_if, ending)
};

struct TraceAnswer {
  std::vector<TermRow> terms;
  std::vector<TracedPath> paths;
  GE_FIELDS(terms, paths)
};

// Python at run time.

enum class Function : uint8_t { kInferMeta, kBody, kExecute };
template <>
inline constexpr std::string_view kSpellings<Function> = "infer_meta body execute";

// OM files hold this, so it and its parts may only gain optional fields.
struct PythonStep {
  Function function;
  Signature prototype;
  Attrs attrs;
  std::vector<size_t> input_counts;
  GE_FIELDS(function, prototype, attrs, input_counts)
};

struct CallRequest {
  using Answer = struct CallAnswer;
  std::vector<Port> inputs;  // One for each tensor, so none is a list.
  std::vector<TensorRef> outputs;
  GE_FIELDS(inputs, outputs)
};

struct CallAnswer {
  std::vector<OutputType> outputs;
  GE_FIELDS(outputs)
};

}  // namespace ge::message
