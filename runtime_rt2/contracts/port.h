// The names of a step's operands. A port stands for its index, so it can subscript any list of
// operands or of their addresses.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime_rt2/base/data_type.h"

namespace rt2::contract {

struct Port {
  enum class Kind : uint8_t { kInput, kOutput, kArgument };
  static constexpr DataType kAnyType = DataType::kUndefined;
  static constexpr int kAnyRank = -1;

  // `spelling` is the name, then "?" if the operand may be absent, and then "*" if the port takes
  // all the operands from its index on, however many.
  constexpr Port(Kind port_kind, size_t place, std::string_view spelling, DataType type, int axes,
                 size_t width)
      : kind(port_kind),
        dtype(type),
        optional(spelling.find('?') != std::string_view::npos),
        variadic(spelling.ends_with('*')),
        rank(axes),
        index(place),
        count(variadic ? 0 : width),
        name(spelling.substr(0, spelling.find_first_of("?*"))) {}

  constexpr operator size_t() const { return index; }
  // One operand of a variadic port.
  constexpr Port At(size_t offset) const {
    Port one = *this;
    one.index += offset;
    return one;
  }

  Kind kind;
  DataType dtype;
  bool optional;
  bool variadic;
  bool encodable = false;  // If not, the operand is plain.
  bool roundable = false;  // If not, it is never kept as rounded rows.
  bool indexed = false;    // The step's indices choose from it.
  int rank;
  size_t index;
  size_t count;  // The least that it takes.
  std::string_view name;
};

template <Port::Kind kKind>
struct TensorPort : Port {
  constexpr TensorPort(size_t place, std::string_view spelling, DataType type = kAnyType,
                       int axes = kAnyRank)
      : Port(kKind, place, spelling, type, axes, 1) {}

  // The step's Check then says which encodings it takes.
  constexpr TensorPort Encodable() const {
    TensorPort port = *this;
    port.encodable = true;
    return port;
  }
  // The step's Check then calls RequireRoundable.
  constexpr TensorPort Roundable() const {
    TensorPort port = *this;
    port.roundable = true;
    return port;
  }
  constexpr TensorPort Indexed() const {
    TensorPort port = *this;
    port.indexed = true;
    return port;
  }
};
using Input = TensorPort<Port::Kind::kInput>;
using Output = TensorPort<Port::Kind::kOutput>;

// `width` neighbouring integers.
struct Argument : Port {
  constexpr Argument(size_t place, std::string_view spelling, size_t width = 1)
      : Port(Kind::kArgument, place, spelling, kAnyType, kAnyRank, width) {}
};

// A step's ports. It does not compile unless those of each kind are in order, with no gap.
consteval auto Ports(const auto&... ports) {
  const std::array<Port, sizeof...(ports)> list = {ports...};
  std::array<size_t, 3> next = {};
  for (const Port& port : list) {
    size_t& expected = next[static_cast<size_t>(port.kind)];
    if (port.index != expected) __builtin_unreachable();
    expected = port.variadic ? SIZE_MAX : expected + port.count;
  }
  return list;
}

}  // namespace rt2::contract
