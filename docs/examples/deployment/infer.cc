// Runs a model through the C++ API, on a float32 input filled with ones.
#include <runtime_rt2/model.h>

#include <cstdio>
#include <exception>
#include <vector>

int main(int argc, char** argv) try {
  const rt2::Model model(argc > 1 ? argv[1] : "model.om", {.threads = 2});

  std::vector<int64_t> dims;
  size_t count = 1;
  for (const rt2::DimInfo& dim : model.inputs().at(0).dims) {
    dims.push_back(dim.min > 0 ? dim.min : 1);
    count *= dims.back();
  }
  const std::vector<float> ones(count, 1);

  const std::vector<rt2::Tensor> outputs = model.Run({{rt2::DataType::kFloat, dims, ones.data()}});
  std::printf("%s begins with %g\n", model.outputs()[0].name.c_str(),
              outputs[0].values<float>()[0]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
