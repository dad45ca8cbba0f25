// What the tensors inside a model hold on the samples.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/budget/measure.h"
#include "compiler/budget/samples.h"
#include "compiler/lowering/core/options.h"

namespace ge {

struct Observation {
  const Value* value;
  size_t channel_axis;  // A tensor without that axis has one channel.
};

// Its ranges are those to expect of other inputs, and so wider than the samples' own.
struct Statistics {
  Interval range;
  // For each channel.
  std::vector<float> lows;
  std::vector<float> highs;
  std::vector<float> means;
  double elements = 0;   // In a run.
  double positions = 0;  // How many numbers of each channel were seen.
};

// A tensor that was always empty, or that held a NaN or an infinity, has no statistics.
std::vector<std::optional<Statistics>> Calibrate(const Graph& graph,
                                                 const LoweringOptions& lowering,
                                                 std::span<const Observation> observations,
                                                 std::span<const Sample> samples);

}  // namespace ge
