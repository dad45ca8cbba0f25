// Sequences and optionals. See import/sequence.h.
#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/onnx/import/control_flow.h"
#include "compiler/onnx/import/rule.h"
#include "compiler/onnx/import/sequence.h"
#include "compiler/onnx/proto/data_types.h"

namespace ge::onnx {
namespace {

using rt2::Code;

// A split into more parts than this gets no output for each.
constexpr int64_t kMostSplitOutputs = 1024;

Sequence::Pointer SequenceIn(const NodeImport& n, size_t port) {
  Sequence::Pointer sequence = ElementOf(n.site(), n.binding(port)).sequence;
  if (!sequence) n.Fail(Code::kCorruptModel, "its input {} must be a sequence", port);
  return sequence;
}

void SetSequence(NodeImport& n, Sequence::Pointer sequence) {
  n.SetResult(0, {.sequence = std::move(sequence)});
}

Value* ScalarOfType(NodeImport& n, int64_t number) {
  const std::optional<DataType> dtype = DataTypeFromOnnx(number);
  if (!dtype) n.Fail(Code::kUnsupported, "the type {} is not supported", TypeName(number));
  return n.IntScalar(0, *dtype);
}

void Empty(NodeImport& n) {
  Value* like = ScalarOfType(n, n.TakeInt("dtype", NumberOf(DataType::kFloat)));
  SetSequence(n, Sequence::Empty(n.site(), like));
}

void Construct(NodeImport& n) {
  Values items = {n.input(0)};
  for (size_t port = 1; port < n.input_count(); ++port) items.push_back(n.input(port));
  SetSequence(n, Sequence::OfItems(n.site(), std::move(items)));
}

void Insert(NodeImport& n) {
  SetSequence(n, SequenceIn(n, 0)->Insert(n.site(), n.input(1), n.optional(2)));
}

void Erase(NodeImport& n) { SetSequence(n, SequenceIn(n, 0)->Erase(n.site(), n.optional(1))); }

void At(NodeImport& n) { n.SetResult(0, {SequenceIn(n, 0)->At(n.site(), n.input(1))}); }

void Length(NodeImport& n) { n.SetResult(0, {SequenceIn(n, 0)->Length(n.site())}); }

void Concat(NodeImport& n) {
  const auto axis = n.Take<int64_t>("axis");
  n.SetResult(0, {SequenceIn(n, 0)->Join(n.site(), axis, n.Take("new_axis", false))});
}

std::optional<int64_t> FixedSize(const NodeImport& n, Value* x, int64_t axis) {
  const Dims dims = n.TypeOf(x).dims.value_or(Dims());
  const int64_t at = axis < 0 ? axis + std::ssize(dims) : axis;
  return at >= 0 && at < std::ssize(dims) ? dims[at].constant() : std::nullopt;
}

// The size of each part, if there is a small fixed number of them. Else null.
Value* PartSizes(NodeImport& n, const Sequence::Parts& parts) {
  const std::optional<int64_t> rank = parts.split != nullptr ? n.RankOf(parts.split) : 0;
  if (rank != 0) return rank == 1 ? parts.split : nullptr;
  const int64_t chunk = parts.split != nullptr ? n.site().KnownInt(parts.split).value_or(0) : 1;
  const std::optional<int64_t> size = FixedSize(n, parts.x, parts.axis);
  if (chunk < 1 || !size || *size / chunk > kMostSplitOutputs) return nullptr;
  Ints sizes;
  for (int64_t left = *size; left > 0; left -= chunk) sizes.push_back(std::min(left, chunk));
  return n.IntList(sizes);
}

std::optional<Values> SplitIntoItems(NodeImport& n, const Sequence::Parts& parts) {
  Value* sizes = PartSizes(n, parts);
  const int64_t count = sizes != nullptr ? FixedSize(n, sizes, 0).value_or(0) : 0;
  if (count == 0 || count > kMostSplitOutputs) return std::nullopt;
  n.Emit({.type = "SplitV",
          .inputs = {parts.x, sizes, n.IntScalar(parts.axis, DataType::kInt32)},
          .attrs = {{"num_split", count}},
          .output_count = count});
  // As in SplitPart.
  const bool are_single =
      parts.split == nullptr || (sizes != parts.split && n.site().KnownInt(parts.split) == 1);
  Values items;
  for (int64_t port = 0; port < count; ++port) {
    items.push_back(parts.keeps_axis || !are_single
                        ? n.result(port)
                        : n.Helper("Squeeze", {n.result(port)}, {{"axis", Ints{parts.axis}}}));
  }
  return items;
}

void Split(NodeImport& n) {
  const Sequence::Parts parts = {n.input(0), n.optional(1), n.TakeInt("axis", 0),
                                 n.Take("keepdims", true)};
  SetSequence(n, Sequence::OfParts(n.site(), parts, SplitIntoItems(n, parts)));
}

// SequenceMap, whose operands are sequences and tensors.
class Mapping {
 public:
  explicit Mapping(NodeImport& n) : n_(n), site_(n.site()), body_(n.TakeGraph("body")) {
    operands_.push_back({.sequence = SequenceIn(n, 0)});
    for (size_t port = 1; port < n.input_count(); ++port)
      operands_.push_back(ElementOf(site_, n.binding(port)));
  }

  Bindings Results() const {
    const NodeId first = site_.graph.id_limit();
    if (const std::optional<int64_t> length = FixedLength()) {
      Bindings results = ItemByItem(*length);
      // Each copy would start from the same seed.
      if (*length == 1 || !DrawsFromSeed(site_.graph, first)) return results;
      site_.RemoveFrom(first);
    }
    return InLoop();
  }

 private:
  std::optional<int64_t> FixedLength() const {
    const std::optional<Values>& first = operands_[0].sequence->items();
    if (!first || first->empty()) return std::nullopt;
    for (const Binding& operand : operands_) {
      if (operand.sequence == nullptr) continue;
      const std::optional<Values>& items = operand.sequence->items();
      if (!items || items->size() != first->size()) return std::nullopt;
    }
    return std::ssize(*first);
  }

  Values Apply(const Site& site, Value* index) const {
    Bindings arguments;
    for (const Binding& operand : operands_) {
      arguments.push_back(
          {operand.sequence ? operand.sequence->At(site, index) : site.Local(operand.tensor)});
    }
    Values outputs;
    for (const Binding& result : n_.ImportBody(body_, site, arguments)) {
      if (result.tensor == nullptr) n_.Fail(Code::kCorruptModel, "its body must return tensors");
      outputs.push_back(result.tensor);
    }
    return outputs;
  }

  Bindings ItemByItem(int64_t length) const {
    std::vector<Values> items(body_.outputs.size());
    for (int64_t i = 0; i < length; ++i) {
      const Values outputs = Apply(site_, site_.Int(i));
      for (size_t port = 0; port < outputs.size(); ++port) items[port].push_back(outputs[port]);
    }
    Bindings results;
    for (const Values& list : items)
      results.push_back({.sequence = Sequence::OfItems(site_, list)});
    return results;
  }

  Value* CommonLength() const {
    Value* length = operands_[0].sequence->Length(site_);
    for (const Binding& operand : std::span(operands_).subspan(1)) {
      if (operand.sequence == nullptr) continue;
      Value* equal = site_.Add("Equal", {length, operand.sequence->Length(site_)});
      length =
          site_.Add("Require", {length, equal}, {{"message", "its sequences differ in length"}});
    }
    return length;
  }

  // Tensors with the data types of the body's results.
  Values ResultTypes() const {
    Values types;
    if (std::ranges::count(body_.outputs, 0, &ValueInfoProto::element_type) == 0) {
      for (const ValueInfoProto& output : body_.outputs)
        types.push_back(ScalarOfType(n_, output.element_type));
      return types;
    }
    // Where they are not declared, they are those of the stacks of a loop that makes no trip.
    const auto body = [&](const Trip& trip) {
      Bindings results = {Binding{trip.condition}};
      for (Value* output : Apply(trip.site, trip.index)) results.push_back({output});
      return results;
    };
    for (const Binding& stack : AddLoop(site_, {body_.name, site_.Int(0), nullptr, {}, body}))
      types.push_back(stack.tensor);
    return types;
  }

  Bindings InLoop() const {
    Bindings empty;
    for (Value* like : ResultTypes()) empty.push_back({.sequence = Sequence::Empty(site_, like)});
    const auto body = [&](const Trip& trip) {
      Bindings results = {Binding{trip.condition}};
      const Values outputs = Apply(trip.site, trip.index);
      for (size_t port = 0; port < outputs.size(); ++port) {
        results.push_back(
            {.sequence = trip.carried[port].sequence->Insert(trip.site, outputs[port], nullptr)});
      }
      return results;
    };
    return AddLoop(site_, {body_.name, CommonLength(), nullptr, empty, body});
  }

  NodeImport& n_;
  Site site_;
  const GraphProto& body_;
  Bindings operands_;
};

void Map(NodeImport& n) {
  const Bindings results = Mapping(n).Results();
  for (size_t port = 0; port < results.size(); ++port) n.SetResult(port, results[port]);
}

bool IsLeftOut(const Binding& binding) { return binding.tensor == nullptr && !binding.sequence; }

void Optional(NodeImport& n) {
  const std::optional<TypeProto> type = n.TakeType("type");
  if (!IsLeftOut(n.binding(0)) || !type) return n.SetResult(0, n.binding(0));
  n.SetResult(0, {.sequence = Sequence::Empty(n.site(), ScalarOfType(n, type->element_type)),
                  .present = n.site().Bool(false),
                  .holds_tensor = !type->is_sequence});
}

void OptionalHasElement(NodeImport& n) {
  const Binding& optional = n.binding(0);
  n.SetResult(0, {optional.present != nullptr ? n.site().Local(optional.present)
                                              : n.site().Bool(!IsLeftOut(optional))});
}

void OptionalGetElement(NodeImport& n) {
  if (IsLeftOut(n.binding(0))) n.Fail(Code::kUnsupported, "its optional input is always empty");
  n.SetResult(0, ElementOf(n.site(), n.binding(0)));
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
