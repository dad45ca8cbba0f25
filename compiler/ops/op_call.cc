#include "compiler/ops/op_call.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/not_yet_known.h"
#include "compiler/ir/op_def.h"

namespace ge {

using rt2::Code;

// Each element that is read at run time takes a symbol and a step.
constexpr int64_t kMaxReadElements = 4096;

std::string OpCall::InputName(size_t port) const {
  const std::vector<PortRange> ranges = InputRanges(node_);
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (port < ranges[i].first + ranges[i].count) return node_.def().inputs[i].name;
  }
  return std::to_string(port);
}

Value* OpCall::input(size_t port) const {
  if (!has(port)) Fail(Code::kInvalidGraph, "its input '{}' is not connected", InputName(port));
  return node_.input(port);
}

std::optional<Dims> OpCall::KnownInts(size_t port) const {
  const Value& value = *input(port);
  if (IsFloat(value.dtype())) {
    Fail(Code::kShapeMismatch, "its input '{}' must hold integers, not {}", InputName(port),
         Name(value.dtype()));
  }
  if (const Tensor* constant = value.constant()) return ToDims(constant->ToInts());
  if (std::optional<Dims> elements = value.elements()) return elements;
  const std::optional<int64_t> count = Product(value.dims()).constant();
  if (!count) {
    throw NotYetKnown(rt2::Text("{}: the length of its input '{}' must be fixed, but it is {}",
                                node_.Label(), InputName(port), ToString(value.dims())));
  }
  if (*count > kMaxReadElements) {
    Fail(Code::kLimitExceeded, "its input '{}' holds {} sizes; the limit is {}", InputName(port),
         *count, kMaxReadElements);
  }
  return *count == 0 ? std::optional(Dims()) : std::nullopt;
}

Ints OpCall::ConstantInts(size_t port) const {
  if (const std::optional<Dims> known = KnownInts(port)) {
    if (std::optional<Ints> values = Constants(*known)) return *std::move(values);
  }
  throw NotYetKnown(rt2::Text("{}: its input '{}' must be a constant; make it an initializer",
                              node_.Label(), InputName(port)));
}

int64_t OpCall::ConstantInt(size_t port) const {
  const Ints values = ConstantInts(port);
  if (values.size() != 1) {
    Fail(Code::kShapeMismatch, "its input '{}' must hold one number, not {}", InputName(port),
         values.size());
  }
  return values[0];
}

size_t OpCall::Axis(int64_t axis, size_t rank) const {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    Fail(Code::kShapeMismatch, "a tensor of rank {} has no axis {}", rank, axis);
  }
  return axis < 0 ? axis + count : axis;
}

std::vector<size_t> OpCall::Axes(const Ints& axes, size_t rank) const {
  std::vector<size_t> resolved;
  for (const int64_t axis : axes) {
    const size_t next = Axis(axis, rank);
    if (std::ranges::count(resolved, next) > 0) {
      Fail(Code::kShapeMismatch, "the axes [{}] name axis {} twice", rt2::Join(axes), next);
    }
    resolved.push_back(next);
  }
  return resolved;
}

void OpCall::RequireRank(size_t port, size_t rank) const {
  if (this->rank(port) != rank) {
    Fail(Code::kShapeMismatch, "its input '{}' must have rank {}, but it is {}", InputName(port),
         rank, ToString(input(port)->type()));
  }
}

DataType OpCall::SameType(size_t port, size_t other_port) const {
  if (dtype(port) != dtype(other_port)) {
    Fail(Code::kShapeMismatch, "its input {} is {} but its input {} is {}; cast one of them", port,
         Name(dtype(port)), other_port, Name(dtype(other_port)));
  }
  return dtype(port);
}

void OpCall::Require(Expr condition, std::string_view message, Dims values) {
  if (Provably(condition)) return;
  Check check = {
      .condition = condition, .texts = {node_.Label() + ": "}, .values = std::move(values)};
  for (size_t gap = message.find("{}"); gap != std::string_view::npos; gap = message.find("{}")) {
    check.texts.back() += message.substr(0, gap);
    check.texts.emplace_back();
    message.remove_prefix(gap + 2);
  }
  check.texts.back() += message;
  if (condition == 0) throw rt2::Error(Code::kShapeMismatch, "{}", ToString(check));
  AddCheck(std::move(check));
}

Dims OpCall::Broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  Dims result = a;
  const size_t skipped = a.size() - b.size();
  for (size_t i = 0; i < b.size(); ++i) {
    if (a[skipped + i] == b[i]) continue;
    const Expr fits = CanBroadcast(a[skipped + i], b[i]);
    if (fits == 0) {
      Fail(Code::kShapeMismatch, "the shapes {} and {} do not broadcast", ToString(a), ToString(b));
    }
    Require(fits, "the sizes {} and {} do not broadcast; they must be equal, or one must be 1",
            {a[skipped + i], b[i]});
    result[skipped + i] = BroadcastSize(a[skipped + i], b[i]);
  }
  return result;
}

}  // namespace ge
