#pragma once

#include "compiler/ir/graph.h"

namespace ge {

// The multiply-adds of an inferred node. Any other operation counts as one, and a view as none. A
// size that depends on data is guessed, and a loop that may end early counts for one trip.
double MultiplyAdds(const Node& node);

}  // namespace ge
