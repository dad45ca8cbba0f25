// Gears: the short list of input shapes that a model is to accept.
#pragma once

#include <optional>
#include <span>

#include "compiler/lowering/core/options.h"
#include "compiler/model_io/io_options.h"
#include "compiler/onnx/import/import.h"

namespace ge {

// From whichever gear flag is set. Each -1 in `shapes` is a slot, whose `input` is for now its
// place in `shapes`.
std::optional<Gears> ParseGears(const IoOptions& options, std::span<const InputShape> shapes);

// Bounds each slot's size by its gears, and returns the gears with the graph's input numbers.
Gears PlaceGears(Gears gears, std::span<const InputShape> shapes, Graph& graph);

// For inputs that have become NV12 images [N, 1.5 H, W, 1]: the gears then give their rows in place
// of their height. An open height or width that has no gears, or an odd one, is refused.
void FitGearsToNv12(std::optional<Gears>& gears, std::span<Node* const> images);

}  // namespace ge
