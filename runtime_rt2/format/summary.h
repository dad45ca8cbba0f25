// What `atc --mode=6` and `omrun --info` say of a file's format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime_rt2/encodings/encoding.h"

namespace rt2 {

namespace fb {
struct Plan;
}

struct EncodingTotal {
  Encoding encoding;
  int64_t weights = 0;
  int64_t bytes = 0;
};

// For each encoding that the plan's weights use.
std::vector<EncodingTotal> WeightsByEncoding(const fb::Plan& plan);

// Lines for people: the version, the weights by encoding, the NPU's parts, and the features other
// than fields.
std::vector<std::string> FormatSummary(uint32_t version, const fb::Plan& plan);

}  // namespace rt2
