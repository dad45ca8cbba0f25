// The peer's side of rt2_call_cost, whose output it imitates.
// Usage: onnxruntime_call MODEL.onnx CALLS. The model takes float32[1,8] x, and gives y alike.
#include <onnxruntime_cxx_api.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

namespace {

template <class Call>
void Measure(const char* api, int64_t calls, const Call& call) {
  call();
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) call();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::printf("%s: %.3f us\n", api, time.count() / calls);
}

Ort::Value ViewOf(std::array<float, 8>& values) {
  constexpr std::array<int64_t, 2> kDims = {1, 8};
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
                                  values.data(), values.size(), kDims.data(), kDims.size());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int64_t calls = std::stoll(argv[2]);
  const Ort::Env environment;
  Ort::Session session(environment, argv[1], Ort::SessionOptions());
  const Ort::RunOptions options;
  std::array<float, 8> input = {}, output = {};
  const Ort::Value x = ViewOf(input);
  Ort::Value y = ViewOf(output);
  const char* x_name = "x";
  const char* y_name = "y";

  Measure("C++, own output memory", calls,
          [&] { session.Run(options, &x_name, &x, 1, &y_name, &y, 1); });
  Measure("C++", calls, [&] { session.Run(options, &x_name, &x, 1, &y_name, 1); });
}
