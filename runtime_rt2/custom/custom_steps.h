#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <unordered_map>

#include "runtime_rt2/custom/omkit_op.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

struct ModelOptions;
namespace fb {
struct Custom;
struct Plan;
}  // namespace fb

// The code behind one model's custom steps, which stays loaded for as long as the model does.
class CustomSteps {
 public:
  // Throws, before it loads any code, unless `options` consent to all that the plan needs.
  CustomSteps(const fb::Plan& plan, std::span<const std::byte> weights,
              const ModelOptions& options);

  std::unique_ptr<Kernel> MakeKernel(const fb::Custom& step) const;

 private:
  std::unordered_map<const fb::Custom*, std::shared_ptr<const OmkitOp>> ops_;
};

std::unique_ptr<Kernel> MakeCustomKernel(const fb::Custom& step, const OmkitOp& op);

}  // namespace rt2
