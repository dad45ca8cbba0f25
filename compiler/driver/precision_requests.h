// The nodes for which flags ask the model's own precision: --keep_dtype, and those of Huawei's atc.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/driver/options.h"

namespace ge {

struct PrecisionRequest {
  enum class Kind : uint8_t { kNode, kOpType, kAll };

  Kind kind;
  std::string name;
  std::string flag;  // With its value, for messages.
  bool must_exist = false;
  bool stays_on_cpu = true;  // Unless the target is told of the request.
};

// Whether the value of this flag of ascend_flags.h may keep a node from being narrowed.
bool AsksForPrecision(const CompileOptions& options, std::string_view flag);

// Throws Error(kInvalidArgument) for a malformed file.
std::vector<PrecisionRequest> ReadPrecisionRequests(const CompileOptions& options);

}  // namespace ge
