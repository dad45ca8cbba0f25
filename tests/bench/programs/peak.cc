// Prints the float32 operations that one core does in a second, with nothing but multiply-adds.
// It is compiled for the machine that runs it.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr int kChains = 12;  // Enough to hide the latency, and few enough for 16 registers.
constexpr int64_t kSteps = 2'000'000;

// Volatile, so that the compiler can neither foresee the sums nor drop them.
volatile float opaque = 0.5F;

double OperationsPerSecond() {
  const Floats factor = Floats{} + opaque;
  Floats sums[kChains];
  for (Floats& sum : sums) sum = Floats{} + opaque;
  const auto start = std::chrono::steady_clock::now();
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * factor + factor;
  }
  for (const Floats& sum : sums) opaque = sum[0] / 2;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return 2.0 * kLanes * kChains * kSteps / time.count();
}

}  // namespace

int main() {
  double best = 0;
  for (int round = 0; round < 50; ++round) best = std::max(best, OperationsPerSecond());
  std::printf("%.0f\n", best);
}
