// The code of a qnn part is an ONNX model whose EPContext nodes embed what Qualcomm's compiler
// made.
#pragma once

#include <string_view>

namespace rt2::drivers {

// Throws if the model holds anything else. ONNX Runtime would run other nodes on its CPU, and would
// open the files that a tensor or an EPContext node can name.
void RequireEmbeddedContextsOnly(std::string_view model);

}  // namespace rt2::drivers
