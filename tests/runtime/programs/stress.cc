// Eight threads run one model at changing shapes, half of them through sessions, while two more
// load, run and unload it. They pause now and then, so that the workers move between them.
// Usage: rt2_stress MODEL.om SECONDS. The model's only input is float32, with an open first axis.
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "runtime_rt2/model.h"

namespace {

struct Case {
  std::vector<int64_t> dims;
  std::vector<float> input;
  std::vector<rt2::Tensor> expected;

  template <class Runner>
  std::vector<rt2::Tensor> RunOn(Runner& runner) const {
    return runner.Run({{rt2::DataType::kFloat, dims, input.data()}});
  }
};

std::vector<Case> MakeCases(const std::string& path) {
  const rt2::Model reference(path, {.threads = 1});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::vector<Case> cases;
  for (const int64_t rows : {1, 2, 3, 7, 16, 33, 100, 257, 600}) {
    Case& next = cases.emplace_back(Case{{rows}});
    size_t count = rows;
    for (const rt2::DimInfo& dim : std::span(reference.inputs().at(0).dims).subspan(1)) {
      count *= next.dims.emplace_back(dim.min);
    }
    std::generate_n(std::back_inserter(next.input), count,
                    [&] { return std::normal_distribution<float>()(random); });
    next.expected = next.RunOn(reference);
  }
  return cases;
}

bool Agree(const rt2::Tensor& a, const rt2::Tensor& b) {
  if (a.dims != b.dims) return false;
  if (a.dtype != rt2::DataType::kFloat)
    return std::ranges::equal(a.values<char>(), b.values<char>());
  return std::ranges::equal(a.values<float>(), b.values<float>(), [](float x, float y) {
    return std::fabs(x - y) <= 1e-4F * (1 + std::fabs(y));
  });
}

int64_t ResidentMegabytes() {
  malloc_trim(0);
  int64_t size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident / 256;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const std::string path = argv[1];
  const std::chrono::duration<double> half(std::stod(argv[2]) / 2);
  const std::vector<Case> cases = MakeCases(path);
  const rt2::Model shared(path, {.threads = 8});
  std::atomic<int64_t> runs = 0, loads = 0, wrong = 0;

  const auto check = [&](auto&& runner, std::mt19937& random) {
    const Case& next = cases[random() % cases.size()];
    if (!std::ranges::equal(next.RunOn(runner), next.expected, Agree)) ++wrong;
    if (random() % 8 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(random() % 40));
  };
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < 10; ++seed) {
    threads.emplace_back([&, seed](const std::stop_token& stop) {
      rt2::Session session = shared.OpenSession();
      for (std::mt19937 random(seed); !stop.stop_requested(); ++(seed < 8 ? runs : loads)) {
        if (seed >= 8) {
          check(rt2::Model(path, {.threads = 2}), random);
        } else {
          seed % 2 == 0 ? check(shared, random) : check(session, random);
        }
      }
    });
  }
  std::this_thread::sleep_for(half);
  const int64_t midway = ResidentMegabytes();
  std::this_thread::sleep_for(half);
  const int64_t end = ResidentMegabytes();
  threads.clear();
  std::printf("%ld runs, %ld loads, %ld wrong; %ld MB midway, %ld MB at the end\n", runs.load(),
              loads.load(), wrong.load(), midway, end);
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
