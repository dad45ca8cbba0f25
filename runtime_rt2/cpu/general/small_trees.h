// A small tree is quickest to take as a whole: each of its branches tests a vector of rows at once.
#pragma once

#include <cstdint>
#include <span>

#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// A row's place in a tree is any number that tells its branches and its leaves apart.
struct SweptBranch {
  const uint32_t* keys;  // Of its feature, for each row.
  uint32_t start;        // These two are as in ForestNode.
  uint32_t length;
  uint32_t place;
  uint32_t outside;
  uint32_t inside;
};

struct SmallTreeKernels {
  static constexpr int64_t kRowMultiple = 64;

  int64_t lanes;
  // Takes the branches in turn, and moves on each row that has come to one. The keys and `places`
  // have room for a multiple of kRowMultiple rows.
  void (*sweep)(uint32_t root, std::span<const SweptBranch> branches, int64_t rows,
                uint32_t* places);
};
RT2_DECLARE_PER_TARGET(SmallTreeKernels, kSmallTreeKernels)

}  // namespace rt2
