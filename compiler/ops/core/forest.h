// Decision trees as models describe them, and their packing into the operands of the op Forest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/ir/attribute.h"

namespace ge {

struct DecisionTrees {
  // In the order of ONNX's numbers for them.
  enum class Test : uint8_t {
    kLessOrEqual,
    kLess,
    kGreaterOrEqual,
    kGreater,
    kEqual,
    kNotEqual,
    kMember,
  };
  enum class Combine : uint8_t { kSum, kMin, kMax };

  struct Link {
    uint32_t index;  // Of a leaf, or else of a branch.
    bool is_leaf;
  };
  struct Branch {
    Test test;
    bool takes_missing;  // NaN passes the test.
    uint32_t feature;
    std::span<const double> values;  // One, but for kMember.
    Link passed;
    Link failed;
  };
  struct Vote {
    uint32_t leaf;
    uint32_t target;
    double weight;
  };

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<Vote> votes;
  size_t leaf_count = 0;
  Combine combine = Combine::kSum;
};

struct PackedForest {
  Tensor nodes;
  Tensor votes;
  Ints trees;  // The four fields of each rt2::fb::Tree in turn.
  int64_t features = 0;
};

// For features of `dtype`, which is float32 or float64. Each link must name a branch or a leaf that
// exists. Throws if the branches form a cycle.
PackedForest Pack(DecisionTrees trees, DataType dtype);

}  // namespace ge
