#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ge {

// The only input shapes that a model accepts.
struct Gears {
  enum class Kind : uint8_t { kBatch, kImageSize, kDims };
  // In gear g, this axis of this input has the size values[g][column].
  struct Slot {
    uint32_t input;
    uint32_t axis;
    uint32_t column;
  };

  Kind kind = Kind::kDims;
  std::vector<std::vector<int64_t>> values;
  std::vector<Slot> slots;
};

struct LoweringOptions {
  // False gives each op a step of its own, and folds only the small constants that shapes may need.
  bool optimize = true;
  std::optional<Gears> gears;
  std::vector<std::pair<std::string, std::string>>
      properties;  // Stored in the file, and only shown.
};

}  // namespace ge
