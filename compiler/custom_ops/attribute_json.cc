#include "compiler/custom_ops/attribute_json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

#include "compiler/custom_ops/message_json.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using nlohmann::json;
using rt2::Code;
using rt2::Error;

// In the order of AttrType, less the internal kExprs.
constexpr std::array<std::string_view, 12> kPythonNames = {
    "int",       "float",       "bool",       "str",       "DataType",       "Tensor",
    "List[int]", "List[float]", "List[bool]", "List[str]", "List[DataType]", "List[List[int]]"};

std::string ToHex(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const std::byte byte : bytes) {
    text += kDigits[std::to_integer<size_t>(byte >> 4U)];
    text += kDigits[std::to_integer<size_t>(byte) % 16];
  }
  return text;
}

std::vector<std::byte> FromHex(std::string_view text) {
  std::vector<std::byte> bytes(text.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    uint8_t value = 0;
    std::from_chars(&text[2 * i], &text[2 * i] + 2, value, 16);
    bytes[i] = std::byte{value};
  }
  return bytes;
}

template <class T>
concept List = requires { typename T::value_type; } && !std::is_same_v<T, std::string>;

// Floats travel as text, since JSON has no infinity and no NaN.
template <class T>
json Encode(const T& value) {
  if constexpr (std::is_same_v<T, double>) {
    return rt2::Text("{}", value);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return message::Encode(
        message::TensorValue{value.dtype(), value.shape(), ToHex(value.bytes())});
  } else if constexpr (std::is_same_v<T, Dims>) {
    throw Error(Code::kInternal, "a custom op's attribute holds expressions");
  } else if constexpr (List<T>) {
    json items = json::array();
    for (const auto& item : value) items.push_back(Encode<typename T::value_type>(item));
    return items;
  } else {
    return value;
  }
}

double ReadFloat(const json& encoded) {
  if (!encoded.is_string()) return encoded;
  const auto& text = encoded.get_ref<const std::string&>();
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) {
    throw Error(Code::kPluginFailed, "'{}' is not a float", text);
  }
  return value;
}

template <class T>
T Decode(const json& encoded) {
  if constexpr (std::is_same_v<T, double>) {
    return ReadFloat(encoded);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    const auto tensor = message::Decode<message::TensorValue>(encoded);
    return Tensor(tensor.dtype, tensor.dims, FromHex(tensor.hex));
  } else if constexpr (List<T>) {
    T items;
    for (const json& item : encoded.get_ref<const json::array_t&>()) {
      items.push_back(Decode<typename T::value_type>(item));
    }
    return items;
  } else {
    if (encoded.is_number_float())
      throw Error(Code::kPluginFailed, "{} is a float", encoded.dump());
    return encoded.get<T>();
  }
}

template <size_t kIndex = 0>
Attr DecodeAs(AttrType type, const json& encoded) {
  if constexpr (kIndex + 1 < kPythonNames.size()) {
    if (static_cast<size_t>(type) != kIndex) return DecodeAs<kIndex + 1>(type, encoded);
  }
  return Decode<std::variant_alternative_t<kIndex, Attr>>(encoded);
}

}  // namespace

std::string_view PythonName(AttrType type) { return kPythonNames.at(static_cast<size_t>(type)); }

AttrType AttrTypeNamed(const std::string& python_name) {
  const auto* found = std::ranges::find(kPythonNames, python_name);
  if (found == kPythonNames.end()) {
    throw Error(Code::kPluginFailed, "'{}' is not an attribute type; those are {}", python_name,
                rt2::Join(kPythonNames));
  }
  return static_cast<AttrType>(found - kPythonNames.begin());
}

json AttrToJson(const Attr& attr) {
  json value = std::visit([](const auto& held) { return Encode(held); }, attr);
  return json::array({PythonName(TypeOf(attr)), std::move(value)});
}

Attr ReadAttr(const json& encoded) { return DecodeAs(AttrTypeNamed(encoded.at(0)), encoded.at(1)); }

AttrDef ParseAttrDef(std::string_view text) {
  const size_t equals = text.find('=');
  const std::vector<std::string> parts = rt2::Split(text.substr(0, equals), ':');
  if (parts.size() != 2) {
    throw Error(Code::kPluginFailed, "the attribute '{}' must be written 'name: type'", text);
  }
  AttrDef def(std::string(rt2::Trim(parts[0])), AttrTypeNamed(std::string(rt2::Trim(parts[1]))));
  if (equals == std::string_view::npos) return def;
  try {
    def.default_value = DecodeAs(def.type, json::parse(text.substr(equals + 1)));
  } catch (const std::exception&) {
    throw Error(Code::kPluginFailed, "the default in '{}' must be a JSON value of that type", text);
  }
  return def;
}

}  // namespace ge
