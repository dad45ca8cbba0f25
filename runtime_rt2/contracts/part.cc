// Checks the step that runs on an NPU. Only its driver knows the types and dims that the code
// takes.
#include "runtime_rt2/contracts/checker.h"
#include "runtime_rt2/contracts/steps.h"

namespace rt2::contract {

void Part::Check(const Table& /*op*/, const Checker& step) {
  step.Require(step.CountOf(kY) > 0, "an output");
  for (const Port& port : kPorts) step.RequireAllDense(port);
}

}  // namespace rt2::contract
