// Returns from main while other threads run a static model, which takes a vector of floats.
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <thread>

#include "runtime_rt2/model.h"

namespace {

std::atomic<int> runs = 0;

void AwaitRuns() {
  for (const int enough = runs + 20; runs < enough;) std::this_thread::yield();
}

// Made before the model, and so destroyed after it.
const struct LastToEnd {
  ~LastToEnd() {
    AwaitRuns();
    std::puts("runs went on");
  }
} kLastToEnd;

}  // namespace

int main(int /*argc*/, char** argv) {
  static const rt2::Model model(argv[1], {.allow_python_runtime = true});
  for (int thread = 0; thread < 2; ++thread) {
    std::thread([] {
      const std::array<int64_t, 1> dims = {4};
      const std::array<float, 4> x = {};
      for (;; ++runs) model.Run({{rt2::DataType::kFloat, dims, x.data()}});
    }).detach();
  }
  AwaitRuns();
}
