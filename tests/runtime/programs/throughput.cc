// Usage: rt2_throughput MODEL.om INPUTS.npz CALLERS THREADS. For each number of seconds on standard
// input, the callers run one model for that long, and it prints their runs per second.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <exception>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "runtime_rt2/model.h"
#include "runtime_rt2/npy/npy.h"

namespace {

// The last run is left out, since other callers may have stopped during it.
double RunsPerSecond(const rt2::Model& model, const std::vector<rt2::TensorView>& inputs,
                     double seconds) {
  const auto start = std::chrono::steady_clock::now();
  double rate = 0;
  for (double runs = 1;; ++runs) {
    model.Run(inputs);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() > seconds && rate > 0) return rate;
    rate = runs / elapsed.count();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  const rt2::Model model(argv[1], {.threads = std::stoi(argv[4])});
  const std::vector<rt2::NamedTensor> tensors = rt2::ReadNpz(argv[2]);
  std::vector<rt2::TensorView> inputs(model.inputs().size());
  for (const auto& [name, tensor] : tensors) inputs[model.InputIndex(name)] = tensor.view();
  for (double seconds = 0; std::cin >> seconds;) {
    std::atomic<double> rate = 0;
    std::vector<std::jthread> callers(std::stoi(argv[3]));
    for (std::jthread& caller : callers)
      caller = std::jthread([&] { rate += RunsPerSecond(model, inputs, seconds); });
    callers.clear();
    std::printf("%f\n", rate.load());
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
