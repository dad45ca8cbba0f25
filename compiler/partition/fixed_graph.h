// A model at one gear. NPUs take only fixed shapes, so each gear is partitioned by itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"

namespace ge {

// Throws Error(kInvalidArgument), naming the flag to add, for an open size that no gear gives.
void RequireFixedSizes(const Graph& model, const std::optional<Gears>& gears);

// Whether the formula of a GELU becomes one node, which is named after its Erf.
enum class Gelus : uint8_t { kAsWritten, kWhole };

// A copy that is inferred, has no dead nodes, and numbers its nodes producers first. Arithmetic on
// sizes is folded, and an If that can only go one way is that branch. Control edges keep the nodes
// that have effects in order. An output that is dequantised shares that node with no other reader.
std::unique_ptr<Graph> FixedGraph(const Graph& model, const std::optional<Gears>& gears,
                                  size_t gear, Gelus gelus);

}  // namespace ge
