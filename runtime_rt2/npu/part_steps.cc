#include "runtime_rt2/npu/part_steps.h"

#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/parts.h"
#include "runtime_rt2/format/plan_steps.h"
#include "runtime_rt2/format/weight_table.h"
#include "runtime_rt2/npu/driver_path.h"

namespace rt2 {
namespace {

void RequireConsent(const std::vector<const fb::Step*>& steps, std::string_view device) {
  const std::string_view needed = steps.front()->op_as_Part()->device()->string_view();
  for (const fb::Step* step : steps)
    Require(step->op_as_Part()->device()->string_view() == needed, "parts for one device");
  Require(IsDriverName(needed), "the name of a driver in each part");
  if (needed == device) return;
  throw Error(Code::kInvalidArgument,
              "the model holds code for the device '{0}', and the device is '{1}'. If you trust "
              "the file, pass --device={0} to omrun, or set device in the API, or RT2_DEVICE={0} "
              "for an ACL program. To run it on '{1}', compile it {2}",
              needed, device, IsDriverName(device) ? "for that target" : "without --target");
}

}  // namespace

PartSteps::PartSteps(const fb::Plan& plan, std::span<const std::byte> weights,
                     std::string_view device) {
  const std::vector<const fb::Step*> steps = FindSteps(plan, fb::Op::Part);
  if (steps.empty()) return;
  RequireConsent(steps, device);
  Driver& driver = Driver::Open(device);
  for (const fb::Step* step : steps) {
    const fb::Part& part = *step->op_as_Part();
    const std::span<const std::byte> code = WeightIn(weights, CodeOf(plan, *step));
    const auto place =
        by_code_.try_emplace(code.data(), driver, code, flatbuffers::GetStringView(part.chip()));
    by_step_[&part] = &place.first->second;
  }
  std::vector<const fb::Step*> always_run;
  FindSteps(*plan.blocks()->Get(0), fb::Op::Part, always_run);
  for (const fb::Step* step : always_run)
    by_step_.at(step->op_as_Part())->Load(step->op_as_Part()->name()->string_view());
}

std::unique_ptr<Kernel> PartSteps::MakeKernel(const fb::Part& step) const {
  return MakePartKernel(step, *by_step_.at(&step));
}

}  // namespace rt2
