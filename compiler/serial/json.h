#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "runtime_rt2/base/error.h"

namespace ge {

// json::parse for text from outside. Copying a value recurses, so its depth must be bounded.
inline nlohmann::json ParseJson(std::string_view text) {
  constexpr int kDeepest = 64;
  return nlohmann::json::parse(text, [](int depth, auto /*event*/, auto& /*value*/) {
    if (depth <= kDeepest) return true;
    throw rt2::Error(rt2::Code::kLimitExceeded, "its JSON nests more than {} deep", int{kDeepest});
  });
}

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
