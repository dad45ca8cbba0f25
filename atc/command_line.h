#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/driver/options.h"

namespace atc {

struct CommandLine {
  int mode = 0;
  std::string model;
  std::optional<int> framework;
  std::string output;
  std::string singleop;
  std::string om;
  std::string json;
  std::string check_report = "check_result.json";
  ge::CompileOptions options;
};

// Nothing if it asked for help or the version, which is then printed. Throws
// Error(kInvalidArgument).
std::optional<CommandLine> ParseCommandLine(std::vector<std::string> arguments);

}  // namespace atc
