#include "compiler/ir/attribute.h"

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>
#include <utility>

namespace ge {
namespace {

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

template <class To, class From>
std::optional<To> Convert(const From& from) {
  constexpr bool kFromInt = std::is_same_v<From, int64_t>;
  if constexpr (kFromInt && std::is_same_v<To, bool>) {
    if (from == 0 || from == 1) return from == 1;
  } else if constexpr (kFromInt && std::is_same_v<To, DataType>) {
    const auto dtype = static_cast<DataType>(from);
    if (std::in_range<uint8_t>(from) && SizeOf(dtype) != 0) return dtype;
  } else if constexpr ((kFromInt && (std::is_same_v<To, double> || std::is_same_v<To, Expr>)) ||
                       (std::is_same_v<To, int64_t> &&
                        (std::is_same_v<From, bool> || std::is_same_v<From, DataType>))) {
    return static_cast<To>(from);
  } else if constexpr (kIsList<To> && kIsList<From>) {
    To list;
    for (const auto& item : from) {
      const auto converted = Convert<typename To::value_type, typename From::value_type>(item);
      if (!converted) return std::nullopt;
      list.push_back(*converted);
    }
    return list;
  }
  return std::nullopt;
}

template <class To>
std::optional<Attr> ConvertAttr(const Attr& attr) {
  std::optional<To> converted =
      std::visit([](const auto& from) { return Convert<To>(from); }, attr);
  if (!converted) return std::nullopt;
  return Attr(std::in_place_type<To>, *std::move(converted));
}

bool SameBits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

}  // namespace

std::string_view Name(AttrType type) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"int", "float", "bool", "string", "data type", "tensor", "list of int", "list of float",
       "list of bool", "list of string", "list of data type", "list of list of int",
       "list of size"});
  static_assert(kNames.size() == std::variant_size_v<Attr>);
  return kNames.at(static_cast<size_t>(type));
}

std::optional<Attr> Coerce(const Attr& attr, AttrType type) {
  if (TypeOf(attr) == type) return attr;
  constexpr auto kConverters = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&ConvertAttr<std::variant_alternative_t<kIndex, Attr>>...};
  }(std::make_index_sequence<std::variant_size_v<Attr>>());
  return kConverters.at(static_cast<size_t>(type))(attr);
}

bool Identical(const Attr& a, const Attr& b) {
  if (a.index() != b.index()) return false;
  if (const auto* number = std::get_if<double>(&a)) return SameBits(*number, std::get<double>(b));
  if (const auto* numbers = std::get_if<std::vector<double>>(&a)) {
    return std::ranges::equal(*numbers, std::get<std::vector<double>>(b), SameBits);
  }
  return a == b;
}

bool Identical(const Attrs& a, const Attrs& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && Identical(x.second, y.second);
  });
}

}  // namespace ge
