// Refusing a plan, which comes from a file that is not trusted.
#pragma once

#include <string_view>

namespace rt2 {

// Throws Error(kCorruptModel): the plan breaks the rule `expectation`.
[[noreturn]] void RejectPlan(std::string_view expectation);

inline void Require(bool holds, std::string_view expectation) {
  if (!holds) RejectPlan(expectation);
}

}  // namespace rt2
