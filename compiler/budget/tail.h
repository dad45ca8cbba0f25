// From the errors on a few samples to those of many inputs.
#pragma once

#include <vector>

namespace ge {

// The greatest error to expect among a few hundred inputs like those that gave `errors`. The fewer
// these are, and the further their worst lies from their median, the more it exceeds that worst.
double ExpectedWorst(std::vector<double> errors);

}  // namespace ge
