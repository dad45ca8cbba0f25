// What the console says about a model's parts.
#pragma once

#include <string>
#include <vector>

#include "compiler/report/npu_outcome.h"

namespace ge {

std::vector<std::string> SummariseParts(const NpuOutcome& npu);
// The nodes of all gears, with repeats folded, causes first. Empty if there are none.
std::vector<std::string> SummariseCpuNodes(const NpuOutcome& npu);

}  // namespace ge
