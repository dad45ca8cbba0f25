// A model's inputs that have a default. Its own graph holds them as constants, so a run that feeds
// none loses nothing by them. The other runs take the blocks of a second graph.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

struct Defaults {
  // The model with one more input for each value, after its own. Null if there is no value.
  std::unique_ptr<Graph> fed;
  std::vector<Tensor> values;
  bool read = false;               // Whether any of those inputs has a reader.
  std::vector<std::string> fixed;  // The names of those that no run can feed.
};

}  // namespace ge
