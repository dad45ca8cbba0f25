// The options that every target has. None of them changes what a vendor's tool writes.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ge {

struct TargetSettings {
  // Throws Error(kInvalidArgument) naming the option.
  explicit TargetSettings(const std::map<std::string, std::string>& values);
  static std::vector<std::string> Names();

  size_t jobs = 0;  // 0 leaves it to the machine's size.
  double timeout = 1800;
  std::optional<double> call_cost;
  std::optional<double> byte_cost;
  std::vector<std::string> cpu_ops;
  std::string keep;
  std::map<std::string, std::string> others;  // The target's own.
};

}  // namespace ge
