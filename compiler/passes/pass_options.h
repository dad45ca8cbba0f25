#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/pass_context.h"

namespace ge {

// The flags of these names, as the user gave them.
struct PassOptions {
  OptionValues values;  // What passes can read.
  std::string fusion_switch_file;
  std::string optimization_switch;
  std::vector<std::string> explain;
  std::vector<std::string> require_fusion;
  std::string report;
  std::optional<std::string> verify;  // An .npz file, or empty for seeded inputs.
  std::optional<double> verify_tolerance;
  int export_compile_stat = 0;  // Not 0 writes fusion_result.json; atc's default is 1.
};

}  // namespace ge
