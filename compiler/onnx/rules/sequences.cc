// Sequences and optionals. They leave no trace in the graph, so their lengths, and the positions
// in them, must be known when the model is imported.
#include <algorithm>
#include <utility>

#include "compiler/onnx/import/rule.h"

namespace ge::onnx {
namespace {

using rt2::Code;

constexpr int64_t kLongestSequence = 1 << 16;

Values SequenceIn(const NodeImport& n, size_t port) {
  const std::optional<Values>& sequence = n.binding(port).sequence;
  if (!sequence) n.Fail(Code::kCorruptModel, "its input {} must be a sequence", port);
  return *sequence;
}

std::optional<Ints> KnownInts(const NodeImport& n, Value* value) {
  if (value->constant() != nullptr) return ConstantInts(value);
  n.TypeOf(value);
  const std::optional<Dims> elements = value->elements();
  return elements ? Constants(*elements) : std::nullopt;
}

// From 0 up to `last`, which is also what an absent position means.
int64_t Position(const NodeImport& n, size_t port, int64_t length, int64_t last) {
  const std::optional<Ints> given =
      n.optional(port) == nullptr ? Ints{last} : KnownInts(n, n.input(port));
  if (!given || given->size() != 1) {
    n.Fail(Code::kUnsupported,
           "a position in a sequence must be a constant; stack the tensors and use Gather");
  }
  const int64_t position = given->front() < 0 ? given->front() + length : given->front();
  if (position < 0 || position > last) {
    n.Fail(Code::kCorruptModel, "a sequence of {} has no position {}", length, given->front());
  }
  return position;
}

void Empty(NodeImport& n) {
  n.Ignore("dtype");
  n.SetResult(0, {.sequence = Values()});
}

void Construct(NodeImport& n) {
  Values values;
  for (size_t port = 0; port < n.input_count(); ++port) values.push_back(n.input(port));
  n.SetResult(0, {.sequence = std::move(values)});
}

void Insert(NodeImport& n) {
  Values values = SequenceIn(n, 0);
  values.insert(values.begin() + Position(n, 2, std::ssize(values), std::ssize(values)),
                n.input(1));
  n.SetResult(0, {.sequence = std::move(values)});
}

void Erase(NodeImport& n) {
  Values values = SequenceIn(n, 0);
  values.erase(values.begin() + Position(n, 1, std::ssize(values), std::ssize(values) - 1));
  n.SetResult(0, {.sequence = std::move(values)});
}

void At(NodeImport& n) {
  const Values values = SequenceIn(n, 0);
  n.SetResult(0, {values[Position(n, 1, std::ssize(values), std::ssize(values) - 1)]});
}

void Length(NodeImport& n) { n.SetResult(0, {n.IntScalar(std::ssize(SequenceIn(n, 0)))}); }

void Concat(NodeImport& n) {
  const Values values = SequenceIn(n, 0);
  const auto axis = n.Take<int64_t>("axis");
  const bool stacks = n.Take("new_axis", false);
  n.Emit(stacks ? "Pack" : "ConcatD", values,
         {{stacks ? "axis" : "concat_dim", axis}, {"N", std::ssize(values)}});
}

int64_t FixedSize(const NodeImport& n, Value* x, int64_t axis) {
  const Dims dims = n.TypeOf(x).dims.value_or(Dims());
  const int64_t at = axis < 0 ? axis + std::ssize(dims) : axis;
  if (at < 0 || at >= std::ssize(dims) ||
      dims[at].constant().value_or(INT64_MAX) > kLongestSequence) {
    n.Fail(Code::kUnsupported,
           "the length of its sequence must be fixed, and at most {}; see --input_shape",
           kLongestSequence);
  }
  return *dims[at].constant();
}

// Parts of one size, but for a shorter last one.
Value* ChunkSizes(NodeImport& n, int64_t axis) {
  const std::optional<Ints> chunk = n.optional(1) == nullptr ? Ints{1} : KnownInts(n, n.input(1));
  if (!chunk || chunk->at(0) < 1)
    n.Fail(Code::kUnsupported, "the size of its parts must be a positive constant");
  Ints sizes;
  for (int64_t left = FixedSize(n, n.input(0), axis); left > 0; left -= chunk->front()) {
    sizes.push_back(std::min(left, chunk->front()));
  }
  return n.IntList(sizes);
}

void Split(NodeImport& n) {
  const int64_t axis = n.TakeInt("axis", 0);
  const bool squeezes = !n.Take("keepdims", true) && n.optional(1) == nullptr;
  Value* sizes =
      n.optional(1) == nullptr || n.RankOf(n.input(1)) == 0 ? ChunkSizes(n, axis) : n.input(1);
  const int64_t count = FixedSize(n, sizes, 0);
  n.Emit({.type = "SplitV",
          .inputs = {n.input(0), sizes, n.IntScalar(axis, DataType::kInt32)},
          .attrs = {{"num_split", count}},
          .output_count = count});
  Values parts;
  for (int64_t port = 0; port < count; ++port) {
    parts.push_back(squeezes ? n.Helper("Squeeze", {n.result(port)}, {{"axis", Ints{axis}}})
                             : n.result(port));
  }
  n.SetResult(0, {.sequence = std::move(parts)});
}

void Map(NodeImport& n) {
  const GraphProto& body = n.TakeGraph("body");
  const size_t length = SequenceIn(n, 0).size();
  std::vector<Values> results(body.outputs.size());
  for (size_t i = 0; i < length; ++i) {
    Values arguments;
    for (size_t port = 0; port < n.input_count(); ++port) {
      const std::optional<Values>& sequence = n.binding(port).sequence;
      if (sequence && sequence->size() != length)
        n.Fail(Code::kCorruptModel, "its sequences differ in length");
      arguments.push_back(sequence ? (*sequence)[i] : n.input(port));
    }
    const Values outputs = n.ImportBody(body, n.graph(), arguments, n.Captures());
    for (size_t port = 0; port < outputs.size(); ++port) results[port].push_back(outputs[port]);
  }
  for (size_t port = 0; port < results.size(); ++port)
    n.SetResult(port, {.sequence = results[port]});
}

bool HasElement(const NodeImport& n) {
  return n.binding(0).tensor != nullptr || n.binding(0).sequence;
}

void Optional(NodeImport& n) {
  n.Ignore("type");
  n.SetResult(0, n.binding(0));
}

void OptionalHasElement(NodeImport& n) {
  n.SetResult(0, {n.IntScalar(int64_t{HasElement(n)}, DataType::kBool)});
}

void OptionalGetElement(NodeImport& n) {
  if (!HasElement(n)) n.Fail(Code::kUnsupported, "its optional input is always empty");
  n.SetResult(0, n.binding(0));
}

std::vector<Rule> SequenceRules() {
  return {
      {"SequenceEmpty", Empty},
      {"SequenceConstruct", Construct},
      {"SequenceInsert", Insert},
      {"SequenceErase", Erase},
      {"SequenceAt", At},
      {"SequenceLength", Length},
      {"SequenceMap", Map},
      {"ConcatFromSequence", Concat},
      {"SplitToSequence", Split},
      {"Optional", Optional},
      {"OptionalHasElement", OptionalHasElement},
      {"OptionalGetElement", OptionalGetElement},
  };
}

const ImportRules kRules(SequenceRules);

}  // namespace
}  // namespace ge::onnx
