// What atc's modes 1, 3 and 6 tell of a model. An OM is only read, so no code in it runs.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/import/import.h"

namespace ge {

std::string OmFacts(const std::string& path);  // A few lines for people.
std::string OmJson(const std::string& path);   // The same facts, and each step.
bool OmHasOpenSizes(const std::string& path);  // In its inputs, and with no gears.
std::string GraphJson(const Graph& graph);     // Each node; large constants are left out.
std::string SupportJson(const std::vector<NodeSupport>& nodes);

}  // namespace ge
