#pragma once

#include <map>
#include <string>

namespace ge {

struct TargetOptions {
  std::string name;  // Or the path of its file. Empty if the model is for no NPU.
  std::map<std::string, std::string> values;
  bool require_npu = false;
};

}  // namespace ge
