#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "runtime_rt2/base/error.h"

namespace ge {

// Copying a value recurses, so its depth must be bounded.
inline void RequireShallowJson(int depth) {
  constexpr int kDeepest = 64;
  if (depth <= kDeepest) return;
  throw rt2::Error(rt2::Code::kLimitExceeded, "its JSON nests more than {} deep", int{kDeepest});
}

// json::parse for text from outside.
inline nlohmann::json ParseJson(std::string_view text) {
  return nlohmann::json::parse(text, [](int depth, auto /*event*/, auto& /*value*/) {
    RequireShallowJson(depth);
    return true;
  });
}

// It may have comments. A key with two different values is an error, since the library would drop
// the first. `where` names the text in an error.
nlohmann::json ParseHandWrittenJson(std::string_view text, std::string_view where);

// Where integers are wanted, at any depth: the library would cast whatever float it finds.
inline void RequireIntegers(const nlohmann::json& value) {
  if (value.is_number_float()) {
    throw rt2::Error(rt2::Code::kCorruptModel, "{} must be a whole number of at most 64 bits",
                     value.dump());
  }
  if (value.is_structured()) {
    for (const nlohmann::json& item : value) RequireIntegers(item);
  }
}

}  // namespace ge
