#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime_rt2/model.h"

namespace rt2 {

struct CommandLine {
  std::string model_path;
  ModelOptions options;
  std::vector<std::string> input_archives;
  std::vector<std::string> input_arrays;    // Each is NAME=FILE.
  std::vector<std::string> later_archives;  // The inputs of one more run each.
  std::string output_path;
  std::string trace_path;
  bool info = false;
  bool bench = false;
  bool profile = false;
  double seconds = 1;
};

// Nothing if it has printed the help or the version. Throws Error(kInvalidArgument).
std::optional<CommandLine> ParseCommandLine(int argc, const char* const* argv);

}  // namespace rt2
