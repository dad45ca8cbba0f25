#pragma once

#include "compiler/driver/options.h"

namespace ge {

// Tells the user where an option does not do what it does in GE.
void PrintNotes(const CompileOptions& options);

}  // namespace ge
