#pragma once

#include "runtime_rt2/api/model_options.h"

namespace rt2 {

// Fills in what the options leave to the environment and the machine, and checks them.
ModelOptions WithDefaults(ModelOptions options);

// How many of `threads` a run uses.
int UsableThreads(int threads);

}  // namespace rt2
