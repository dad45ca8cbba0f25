#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ge {

// Where --target put each node. A share is of one gear's arithmetic, from 0 to 1.
struct NpuOutcome {
  struct Part {
    std::string name;
    std::vector<std::string> nodes;
    double share = 0;
    double copied_bytes = 0;  // Of its inputs and outputs.
    uint64_t code_bytes = 0;  // 0 until it has been compiled.
    bool from_cache = false;
  };
  struct CpuNode {
    std::string name;
    std::string op;
    std::string types;  // As "float32[1,8] -> float32[1,4]".
    double share = 0;
    std::string reason;
    bool follows = false;  // It would move to the NPU if others did.
  };
  struct Gear {
    std::string shapes;  // Of the inputs, as --input_shape gives them.
    double multiply_adds = 0;
    double share = 0;
    std::vector<Part> parts;
    std::vector<CpuNode> cpu_nodes;
  };

  std::string target;
  std::string chip;
  std::string device;
  std::vector<Gear> gears;  // One, for a model that has none.
};

}  // namespace ge
