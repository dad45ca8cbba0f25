// Constants in a core graph.
//
// A small constant is folded to a Const at once. A large one stays as the nodes that compute it,
// and is computed while the file is written, so that changed weights are never all in memory. To
// transpose, scale or join weights, a rewrite just adds the ordinary nodes.
#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

inline constexpr int64_t kSmallConstant = 1024;  // Elements.

// A Const, or the result of nodes that will be computed at compile time. Its shape is static.
bool IsConstant(const Value& value);

// Equal for constants that are known to be equal, in any graph of one model.
std::string ConstantKey(const Value& value);

// `node`, which reads only constants, and all that compute them, producers first.
std::vector<const Node*> ConstantRecipe(const Node& node);

// Whether an inferred node could be computed now if its inputs were constants: it is built in, and
// has neither effects nor subgraphs.
bool IsFoldable(const Node& node);

// Computing a constant takes all of lowering, so its stages are handed this from the top.
struct ConstantEvaluator {
  // The outputs of a foldable node that reads only constants, or nothing if running it fails. Null
  // in the graph by which a core op is itself being folded.
  std::optional<std::vector<Tensor>> (*fold)(const Node&);
  Tensor (*compute)(const Value&);  // Of anything that IsConstant.
};

// Gives the constants of one model their keys.
class ConstantNumbers {
 public:
  // `node` is a Const, or reads only constants. Returns a number that equal nodes share.
  uint32_t Mark(Node& node);

 private:
  uint32_t NumberOf(const Tensor& tensor);
  uint32_t NumberOf(const Node& node);

  struct Entry {
    Tensor tensor;
    uint32_t number;
  };

  uint32_t next_number_ = 0;
  std::deque<Entry> firsts_;
  tsl::robin_map<size_t, size_t> first_by_sample_;
  std::unordered_map<size_t, std::vector<Entry>> others_by_content_;
  std::map<std::string, uint32_t> recipes_;
};

}  // namespace ge
