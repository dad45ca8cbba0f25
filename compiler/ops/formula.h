// Makes an op's expansion of a plain function, which takes one Array for each of the op's first
// inputs and returns an Array, or Arrays for several outputs:
//
//   Array Softsign(Expansion& op, Array x) { return x / (1 + Abs(x)); }
//   {.name = "Softsign", .inputs = {"x"}, .expand = Wide(Softsign)}
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/ops/array.h"

namespace ge::composite {

using Expand = std::function<std::vector<Value*>(Expansion&)>;

// `function` gets `count` inputs, absent ones included.
Expand ExpandWith(std::function<Arrays(Expansion&, const Arrays&)> function, size_t count,
                  bool wide);

template <class Result, class... Inputs>
Expand Formula(Result (*function)(Expansion&, Inputs...), bool wide = false) {
  const auto call = [function](Expansion& op, [[maybe_unused]] const Arrays& inputs) {
    return [&]<size_t... kPorts>(std::index_sequence<kPorts...>) {
      return Arrays{function(op, inputs[kPorts]...)};
    }(std::index_sequence_for<Inputs...>());
  };
  return ExpandWith(call, sizeof...(Inputs), wide);
}

// As Formula, but 16-bit floats are computed in float32, and rounded once to the first input's
// type.
template <class Result, class... Inputs>
Expand Wide(Result (*function)(Expansion&, Inputs...)) {
  return Formula(function, true);
}

// The inputs of a dynamic port, of which there is at least one.
Arrays InputsBetween(Expansion& op, size_t first, size_t end);

int64_t Int(const Expansion& op, std::string_view key);
int64_t PositiveInt(const Expansion& op, std::string_view key);
std::optional<int64_t> OptionalInt(const Expansion& op, std::string_view key);
DataType DataTypeOr(const Expansion& op, std::string_view key, DataType otherwise);
double Float(const Expansion& op, std::string_view key);
bool Flag(const Expansion& op, std::string_view key);  // GE's are bools, and ONNX's are ints.
// A string attribute, which must be one of `choices`.
std::string_view Choice(const Expansion& op, std::string_view key,
                        std::initializer_list<std::string_view> choices);
// Those of the node's attributes that the op `type` has too.
Attrs AttrsFor(const Expansion& op, std::string_view type);
bool HasAttr(const Expansion& op, std::string_view key);
// Refuses an attribute whose other values we do not implement.
void RequireDefault(const Expansion& op, std::string_view key);
Expr ExactQuotient(Expansion& op, Expr size, Expr parts);

}  // namespace ge::composite
