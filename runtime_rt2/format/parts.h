// The NPU parts of a verified plan.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace rt2 {

namespace fb {
struct Plan;
struct Step;
struct Weight;
}  // namespace fb

// The row of the weight table that holds the code of a Part step.
const fb::Weight& CodeOf(const fb::Plan& plan, const fb::Step& step);

struct PartSummary {
  std::string_view name;
  std::string_view device;
  std::string_view chip;
  int64_t code_bytes = 0;
};

// In the order of the plan, and once for each name.
std::vector<PartSummary> PartsOf(const fb::Plan& plan);

}  // namespace rt2
