// The ops that ONNX Runtime optimisers and quantisers write.
#include "compiler/onnx/rules/rule.h"

namespace ge::onnx {
namespace {}  // namespace

std::vector<Rule> MicrosoftRules() { return {{"Gelu", "Gelu", nullptr, kMicrosoftDomain}}; }

}  // namespace ge::onnx
