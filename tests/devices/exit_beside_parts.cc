// Returns from main while a thread runs a model, and joins that thread once the vendor's libraries
// have ended. Usage: rt2_exit_beside_parts MODEL.om. Its input is float32, with fixed sizes.
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <thread>
#include <vector>

#include "runtime_rt2/model.h"

namespace {

std::atomic<int> runs = 0;
std::jthread runner;

void RunUntilRefused(const char* path) try {
  const rt2::Model model(path);
  std::vector<int64_t> dims;
  size_t count = 1;
  for (const rt2::DimInfo& dim : model.inputs().at(0).dims) count *= dims.emplace_back(dim.size());
  const std::vector<float> x(count);
  for (;; ++runs) model.Run({{rt2::DataType::kFloat, dims, x.data()}});
} catch (const std::exception& error) {
  std::puts(error.what());
  ++runs;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  runner = std::jthread(RunUntilRefused, argv[1]);
  while (runs == 0) std::this_thread::yield();
}
