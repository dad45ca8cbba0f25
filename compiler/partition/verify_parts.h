// --verify with a target: runs the vendor's code, and finds the first part that is off.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "compiler/lowering/core/options.h"
#include "compiler/partition/partition.h"

namespace ge {

struct PartsToVerify {
  const Partition& partition;
  std::span<const std::byte> om;
  std::span<const std::byte> cpu_om;  // The same model with no parts, which has been verified.
  Precision precision;
  std::string input_file;  // Empty for seeded inputs.
  std::optional<double> tolerance;
};

// Returns what to tell the user, or throws an error that names what is at fault.
std::string VerifyParts(const PartsToVerify& job);

}  // namespace ge
