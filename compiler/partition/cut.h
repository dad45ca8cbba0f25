// Choosing a graph's parts, in time that is nearly linear in its size.
#pragma once

#include <optional>
#include <vector>

#include "compiler/partition/operations.h"

namespace ge {

// No path leaves a part and enters it again, so it can run as one step.
struct Part {
  std::vector<const Node*> nodes;  // Producers first.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  double multiply_adds = 0;

  double CopiedBytes() const;
};

// In multiply-adds.
struct PartCosts {
  double call = 0;
  double byte = 0;  // For each that enters or leaves.
};

// Leaves out the nodes for which `refused` (by id) is true, which must be whole QDQ groups. With
// `costs` it also leaves out what would not repay them. The parts are in running order.
std::vector<Part> Cut(const Operations& operations, const std::vector<bool>& refused,
                      const std::optional<PartCosts>& costs);

// What the node adds to the size of an ONNX model, which may be no more than kMaxWeightBytes.
double WeightBytes(const Operations& operations, const Node& node);
inline constexpr double kMaxWeightBytes = 1.8e9;

}  // namespace ge
