// Building messages. fmt's formatting engine is compiled once, in text.cc, so that no library
// depends on libfmt and other files include only its light front end.
#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rt2 {

std::string FormatArguments(fmt::string_view pattern, fmt::format_args arguments);

// Takes numbers and strings; turn anything else into a string first.
template <class... Args>
std::string Text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return FormatArguments(pattern, fmt::make_format_args(args...));
}

template <class Range, class ToText>
std::string Join(const Range& items, std::string_view separator, ToText to_text) {
  std::string joined;
  bool first = true;
  for (const auto& item : items) {
    if (!first) joined += separator;
    first = false;
    joined += to_text(item);
  }
  return joined;
}

template <class Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  return Join(items, separator, [](const auto& item) { return Text("{}", item); });
}

// Keeps empty parts, but an empty text has none.
std::vector<std::string> Split(std::string_view text, char separator);
std::string_view Trim(std::string_view text);  // Of spaces, tabs and line ends.

// The value of an environment variable; empty if it is unset.
std::string Environment(const char* name);

// "; did you mean 'x'?" for the candidate nearest to a mistyped `name`, or "" if none is near.
std::string Suggestion(std::string_view name, std::span<const std::string> candidates);

}  // namespace rt2
