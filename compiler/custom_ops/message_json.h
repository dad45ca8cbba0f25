// The messages of op_messages.h as JSON. Keys are sorted, so equal messages give equal bytes.
//
// A struct is an object, which lacks its empty optional fields and has its kKind as "kind".
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "compiler/custom_ops/attribute_json.h"
#include "compiler/custom_ops/op_messages.h"
#include "runtime_rt2/base/error.h"

namespace ge::message {

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

template <class T>
concept Message = requires { T::kFieldNames; };

[[noreturn]] inline void RefuseAnswer(std::string_view problem) {
  throw rt2::Error(rt2::Code::kPluginFailed, "the answer of a custom op cannot be read: {}",
                   problem);
}

// This list and the next are never destroyed, as a Python op may run while the process exits.
template <class Enum>
const std::vector<std::string>& Spellings() {
  static const auto& words = *new std::vector(rt2::Split(kSpellings<Enum>, ' '));
  return words;
}

template <class T, class Visit>
void ForEachField(T& message, const Visit& visit) {
  static const auto& field_keys = *[] {
    std::vector<std::string> keys = rt2::Split(T::kFieldNames, ',');
    for (std::string& key : keys) key = std::string(rt2::Trim(key));
    for (std::string& key : keys) key.erase(key.find_last_not_of('_') + 1);
    return new std::vector(std::move(keys));
  }();
  [[maybe_unused]] auto key = field_keys.begin();
  std::apply([&](auto&... fields) { (visit(*key++, fields), ...); }, message.Fields());
}

template <class T>
nlohmann::json Encode(const T& value) {
  using nlohmann::json;
  if constexpr (Message<T>) {
    json object = json::object();
    if constexpr (requires { T::kKind; }) object["kind"] = Encode(T::kKind);
    ForEachField(value, [&]<class Field>(const std::string& key, const Field& field) {
      if constexpr (!kIs<Field, std::optional>) {
        object[key] = Encode(field);
      } else if (field) {
        object[key] = Encode(*field);
      }
    });
    return object;
  } else if constexpr (std::is_same_v<T, Attr>) {
    return AttrToJson(value);
  } else if constexpr (kIs<T, std::variant>) {
    return std::visit([](const auto& held) { return Encode(held); }, value);
  } else if constexpr (kIs<T, std::vector>) {
    json items = json::array();
    for (const auto& item : value) items.push_back(Encode(item));
    return items;
  } else if constexpr (kIs<T, std::map>) {
    json items = json::object();
    for (const auto& [key, item] : value) items[key] = Encode(item);
    return items;
  } else if constexpr (!kSpellings<T>.empty()) {
    return Spellings<T>().at(static_cast<size_t>(value));
  } else {
    return value;
  }
}

// Throws json::exception for a field that is missing or of another type.
template <class T>
T Decode(const nlohmann::json& encoded);

template <class Variant, size_t kIndex = 0>
Variant DecodeAlternative(const nlohmann::json& encoded) {
  if constexpr (kIndex == std::variant_size_v<Variant>) {
    RefuseAnswer("it is of an unknown kind");
  } else {
    using Alternative = std::variant_alternative_t<kIndex, Variant>;
    if (encoded.at("kind") == Encode(Alternative::kKind)) return Decode<Alternative>(encoded);
    return DecodeAlternative<Variant, kIndex + 1>(encoded);
  }
}

template <class T>
T Decode(const nlohmann::json& encoded) {
  using nlohmann::json;
  if constexpr (Message<T>) {
    T message{};
    ForEachField(message, [&]<class Field>(const std::string& key, Field& field) {
      if constexpr (!kIs<Field, std::optional>) {
        field = Decode<Field>(encoded.at(key));
      } else if (encoded.contains(key)) {
        field = Decode<typename Field::value_type>(encoded[key]);
      }
    });
    return message;
  } else if constexpr (std::is_same_v<T, Attr>) {
    return ReadAttr(encoded);
  } else if constexpr (kIs<T, std::variant>) {
    return DecodeAlternative<T>(encoded);
  } else if constexpr (kIs<T, std::pair>) {
    return {Decode<typename T::first_type>(encoded.at(0)),
            Decode<typename T::second_type>(encoded.at(1))};
  } else if constexpr (kIs<T, std::vector>) {
    T items;
    for (const json& item : encoded.get_ref<const json::array_t&>()) {
      items.push_back(Decode<typename T::value_type>(item));
    }
    return items;
  } else if constexpr (kIs<T, std::map>) {
    T items;
    for (const auto& [key, item] : encoded.get_ref<const json::object_t&>()) {
      items.emplace(key, Decode<typename T::mapped_type>(item));
    }
    return items;
  } else if constexpr (!kSpellings<T>.empty()) {
    const auto found = std::ranges::find(Spellings<T>(), encoded.get<std::string>());
    if (found == Spellings<T>().end()) RefuseAnswer("it is of an unknown kind");
    return static_cast<T>(found - Spellings<T>().begin());
  } else {
    return encoded.get<T>();
  }
}

}  // namespace ge::message
