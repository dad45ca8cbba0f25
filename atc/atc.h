#pragma once

#include <string>
#include <vector>

namespace atc {

// Runs one command line, given without the program's name, and returns its exit code: 0 or 255.
int Main(std::vector<std::string> arguments);

}  // namespace atc
