#pragma once

#include <vector>

#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {

// Appends the block's steps of that kind, without those of the blocks that it runs.
inline void FindSteps(const fb::Block& block, fb::Op kind, std::vector<const fb::Step*>& steps) {
  for (const fb::Segment* segment : OrEmpty(block.segments())) {
    for (const fb::Step* step : OrEmpty(segment->steps())) {
      if (step->op_type() == kind && step->op() != nullptr) steps.push_back(step);
    }
  }
}

inline std::vector<const fb::Step*> FindSteps(const fb::Plan& plan, fb::Op kind) {
  std::vector<const fb::Step*> steps;
  for (const fb::Block* block : *plan.blocks()) FindSteps(*block, kind, steps);
  return steps;
}

}  // namespace rt2
