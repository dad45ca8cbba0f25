#pragma once

#include <string>

#include "compiler/ops/array.h"

namespace ge::composite {

// A Loop whose body is one node of the op `step`, which takes the trip's number, the carried values
// and the captured ones, of which some may be absent. It gives the next carried values, and then
// what is stacked. The step takes the attributes that it shares with the node being expanded.
//
// The body is an op because it is inferred again as its types settle, which an expansion cannot be.
Arrays Repeat(Expansion& op, Expr trips, const std::string& step, const Arrays& carried,
              const Arrays& captured, Attrs more_attrs = {});

// The same with at least one trip, and nothing stacked: the step's last output says whether to go
// on.
Arrays RepeatWhile(Expansion& op, Expr most_trips, const std::string& step, const Arrays& carried,
                   const Arrays& captured);

}  // namespace ge::composite
