// Lowering names the nodes of a traced body "NODE @ FILE:LINE", so that profiles show the line.
// Unlike an attribute, a name outlives every rewrite and keeps no equal nodes apart.
#pragma once

#include <string>
#include <string_view>

namespace ge {

std::string WithSourceLine(std::string_view node, std::string line);
// The name by which flags and the error budget know the node.
std::string WithoutSourceLine(std::string_view name);

}  // namespace ge
