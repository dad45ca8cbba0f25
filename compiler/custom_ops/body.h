#pragma once

#include <string>
#include <vector>

#include "compiler/custom_ops/shapes.h"
#include "compiler/ops/builder.h"

namespace ge {

// Why the trace of a NumPy body cannot be replayed, or "".
std::string BodyObstacle(const Trace& trace);

// Adds the body's steps as built-in ops. The results have the types that `shapes` promises.
std::vector<Value*> ReplayBody(Expansion& call, const PythonPart& body, Trace trace,
                               const Shapes& shapes);

}  // namespace ge
