#pragma once

#include <string>

#include "compiler/driver/options.h"

namespace ge {

// --singleop: compiles each entry of a JSON list of ops to an OM of its own in `folder`. None is
// written unless all compile.
void CompileSingleOps(const std::string& json_path, const CompileOptions& options,
                      const std::string& folder);

}  // namespace ge
