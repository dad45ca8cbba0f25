#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ge::onnx {

// For a file that did not read as ONNX: what it is and the way to a model, as in "a Git LFS
// pointer ...; run git lfs pull". Nothing if it is none that we know.
std::optional<std::string> DescribeForeignFile(std::string_view bytes);

}  // namespace ge::onnx
