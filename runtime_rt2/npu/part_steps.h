#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>

#include "runtime_rt2/device/kernel.h"
#include "runtime_rt2/npu/loaded_part.h"

namespace rt2 {

namespace fb {
struct Part;
struct Plan;
}  // namespace fb

// The code behind one model's parts. Those that every run needs are loaded at once. Any other, such
// as a gear's, is loaded when it first runs, so a gear that is not used costs the NPU nothing.
class PartSteps {
 public:
  // Throws, before it loads any code, unless all parts are for the caller's `device`.
  PartSteps(const fb::Plan& plan, std::span<const std::byte> weights, std::string_view device);

  std::unique_ptr<Kernel> MakeKernel(const fb::Part& step) const;

 private:
  std::map<const std::byte*, LoadedPart> by_code_;
  std::unordered_map<const fb::Part*, LoadedPart*> by_step_;
};

std::unique_ptr<Kernel> MakePartKernel(const fb::Part& step, LoadedPart& part);

}  // namespace rt2
