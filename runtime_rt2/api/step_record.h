#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rt2 {

// One execution of one step. Its node names live as long as the model.
struct StepRecord {
  const void* step = nullptr;  // The same for each execution of a step.
  std::string kernel;
  std::vector<std::string_view> nodes;
  std::string shapes;
  double flops = 0;
  double start_seconds = 0;  // Since the run began.
  double seconds = 0;
};

}  // namespace rt2
