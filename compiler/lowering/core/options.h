#pragma once

#include <cstdint>
#include <optional>
#include <set>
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

// An input and an output that a session connects: what one run gives, the next one takes.
struct StatePair {
  uint32_t input;
  uint32_t output;
};

// The 16-bit type that may stand in for float32.
enum class Precision : uint8_t { kOrigin, kFloat16, kBFloat16 };

struct LoweringOptions {
  // False gives each op a step of its own, and folds only the small constants that shapes may need.
  bool optimize = true;
  std::set<std::string> rewrites_off;  // By their names in rewrites/rewrites.cc.
  std::optional<Gears> gears;
  std::vector<StatePair> states;
  Precision precision = Precision::kOrigin;
  bool narrow_storage = true;  // Whether `precision` applies to results too, or only to factors.
  std::set<std::string> kept_nodes;  // They keep the model's precision.
  // Products and attention that may multiply 16-bit integers under any `precision`, unless kept.
  std::set<std::string> int16_nodes;
  std::vector<std::pair<std::string, std::string>>
      properties;  // Stored in the file, and only shown.
};

}  // namespace ge
