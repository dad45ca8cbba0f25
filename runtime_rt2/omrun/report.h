// What omrun prints.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime_rt2/model.h"

namespace rt2 {

// Such as "float32[1, 1000] = 0.25 -1.5 ...".
std::string Preview(const Tensor& tensor);

// `seconds` holds the time of each run.
std::string BenchmarkSummary(std::vector<double> seconds, const Model& model);

// The mean time of each step over `runs` runs, and of each kind of kernel.
std::string ProfileTable(std::span<const StepRecord> records, int runs, const Model& model);

// The steps of one run, as JSON for chrome://tracing and Perfetto.
std::string ChromeTrace(std::span<const StepRecord> records);

}  // namespace rt2
