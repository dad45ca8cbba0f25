#pragma once

#include <string>
#include <vector>

#include "compiler/custom_ops/shapes.h"
#include "compiler/ops/builder.h"

namespace ge {

// Why the trace of a NumPy body cannot be replayed, or "".
std::string BodyObstacle(const Trace& trace);

// Adds the steps of one way through a body as built-in ops, and returns its results.
std::vector<Value*> ReplaySteps(Expansion& call, const Outcome& outcome);

// The same for a whole trace, with its checks. The results have the types that `shapes` promises.
std::vector<Value*> ReplayBody(Expansion& call, const PythonPart& body, Trace trace,
                               const Shapes& shapes);

}  // namespace ge
