#include "compiler/ops/formula.h"

#include <algorithm>

#include "compiler/ir/text_form.h"

namespace ge::composite {

Expand ExpandWith(std::function<Arrays(Expansion&, const Arrays&)> function, size_t count,
                  bool wide) {
  return [function = std::move(function), count, wide](Expansion& op) {
    Arrays inputs;
    for (size_t port = 0; port < count; ++port) {
      const Array input(op, op.node().input(port));
      inputs.push_back(wide ? input.Widened() : input);
    }
    const bool widened = wide && inputs[0].dtype() != op.dtype(0);
    std::vector<Value*> values;
    for (const Array& result : function(op, inputs)) {
      const bool narrow = widened && result.dtype() == DataType::kFloat;
      values.push_back((narrow ? result.As(op.dtype(0)) : result).value());
    }
    return values;
  };
}

Arrays InputsBetween(Expansion& op, size_t first, size_t end) {
  if (first >= end) op.Fail(Code::kInvalidGraph, "it needs at least one tensor to work on");
  Arrays inputs;
  for (size_t port = first; port < end; ++port) inputs.emplace_back(op, op.input(port));
  return inputs;
}

int64_t Int(const Expansion& op, std::string_view key) { return op.attr<int64_t>(key); }

int64_t PositiveInt(const Expansion& op, std::string_view key) {
  const int64_t value = Int(op, key);
  if (value < 1) op.Fail(Code::kShapeMismatch, "`{}` must be at least 1, not {}", key, value);
  return value;
}

std::optional<int64_t> OptionalInt(const Expansion& op, std::string_view key) {
  return HasAttr(op, key) ? std::optional(Int(op, key)) : std::nullopt;
}

bool HasAttr(const Expansion& op, std::string_view key) {
  return op.node().FindAttr(key) != nullptr;
}

DataType DataTypeOr(const Expansion& op, std::string_view key, DataType otherwise) {
  return HasAttr(op, key) ? op.attr<DataType>(key) : otherwise;
}

double Float(const Expansion& op, std::string_view key) { return op.attr<double>(key); }

bool Flag(const Expansion& op, std::string_view key) {
  const bool* flag = std::get_if<bool>(op.node().FindAttr(key));
  return flag != nullptr ? *flag : Int(op, key) != 0;
}

std::string_view Choice(const Expansion& op, std::string_view key,
                        std::initializer_list<std::string_view> choices) {
  const auto& value = op.attr<std::string>(key);
  if (std::ranges::count(choices, value) == 0) {
    op.Fail(Code::kUnsupported, "`{}` is '{}', which is none of: {}", key, value,
            rt2::Join(choices));
  }
  return value;
}

Attrs AttrsFor(const Expansion& op, std::string_view type) {
  Attrs attrs;
  for (const AttrDef& def : OperatorFactory::Get(type)->attrs) {
    if (const Attr* value = op.node().FindAttr(def.name)) attrs.emplace(def.name, *value);
  }
  return attrs;
}

void RequireDefault(const Expansion& op, std::string_view key) {
  const Attr& expected = *op.node().def().FindAttr(key)->default_value;
  if (Identical(*op.node().FindAttr(key), expected)) return;
  op.Fail(Code::kUnsupported, "`{}` is supported only as {}", key, ToText(expected));
}

Expr ExactQuotient(Expansion& op, Expr size, Expr parts) {
  op.Require(And(Less(0, parts), Equal(FloorMod(size, Max(parts, 1)), 0)),
             "a size of {} does not divide into {} equal parts", {size, parts});
  return FloorDiv(size, Max(parts, 1));
}

}  // namespace ge::composite
