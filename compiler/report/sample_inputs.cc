#include "compiler/report/sample_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/omrun/npy.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr int64_t kMostElements = int64_t{1} << 28U;

struct Guess {
  std::array<int64_t, 4> open_sizes;  // By axis; later axes have the last.
  Bounds integers;
};

// Unequal sizes come first, since they show swapped axes.
constexpr std::array<Guess, 7> kGuesses = {{{{2, 5, 7, 3}, {0, 7}},
                                            {{3, 9, 4, 6}, {0, 1}},
                                            {{2, 2, 2, 2}, {0, 1}},
                                            {{1, 32, 32, 32}, {0, 1}},
                                            {{2, 3, 64, 64}, {1, 1}},
                                            {{1, 1, 1, 1}, {0, 0}},
                                            {{1, 3, 224, 224}, {1, 1}}}};

Ints ShapeFor(const Node& input, const Guess& guess) {
  if (!input.output()->type().known()) {
    throw Error(Code::kInvalidArgument,
                "the type of input '{}' is not known, so no value can be made up for it",
                input.name());
  }
  Ints shape;
  for (const Expr size : input.output()->dims()) {
    const int64_t wish = guess.open_sizes.at(std::min(shape.size(), guess.open_sizes.size() - 1));
    shape.push_back(*Substitute(size, [&](Expr symbol) {
                       return std::clamp(wish, symbol.bounds().min, symbol.bounds().max);
                     }).constant());
  }
  if (ElementCount(shape) > kMostElements) {
    throw Error(Code::kInvalidInput, "input '{}' would have {} elements", input.name(),
                ElementCount(shape));
  }
  return shape;
}

// Mostly within 2 of 0, with some up to 8 to reach the bends of Relu6, Clip and the like. The
// standard's distributions differ between libraries; its engines do not.
double NextFloat(std::mt19937_64& random) {
  const uint64_t bits = random();
  const double unit = std::ldexp(static_cast<double>(bits >> 11U), -52) - 1;
  return unit * (bits % 8 == 0 ? 8 : 2);
}

}  // namespace

NamedTensors ReadInputFile(const std::string& path) {
  NamedTensors tensors;
  for (auto& [name, tensor] : rt2::ReadNpz(path)) {
    tensors.emplace(name, Tensor(tensor.dtype, tensor.dims, {tensor.data.get(), tensor.byte_size},
                                 tensor.data));
  }
  return tensors;
}

std::vector<Tensor> InInputOrder(const NamedTensors& tensors, const Graph& graph) {
  std::vector<std::string> names;
  for (const Node* input : graph.InputNodes()) names.push_back(input->name());
  for (const auto& [name, tensor] : tensors) {
    if (std::ranges::count(names, name) > 0) continue;
    throw Error(Code::kInvalidArgument, "the model has no input '{}'; its inputs are {}", name,
                rt2::Join(names));
  }
  std::vector<Tensor> inputs;
  for (const std::string& name : names) {
    if (!tensors.contains(name))
      throw Error(Code::kInvalidArgument, "no array is named '{}', which is an input", name);
    inputs.push_back(tensors.at(name));
  }
  return inputs;
}

size_t SeededGuessCount() { return kGuesses.size(); }

std::vector<Tensor> SeededInputs(const Graph& graph, size_t guess, size_t trial, bool positive) {
  std::mt19937_64 random(trial);
  std::vector<Tensor> inputs;
  for (const Node* input : graph.InputNodes()) {
    Ints shape = ShapeFor(*input, kGuesses.at(guess));
    const DataType dtype = input->output()->dtype();
    const Bounds range = dtype == DataType::kBool ? Bounds{0, 1} : kGuesses.at(guess).integers;
    std::vector<double> values(ElementCount(shape));
    for (double& value : values) {
      value = rt2::IsFloat(dtype)
                  ? NextFloat(random)
                  : static_cast<double>(range.min + random() % (range.max - range.min + 1));
      if (positive) value = std::abs(value);
    }
    if (dtype == DataType::kBool && values.size() == 1) values[0] = trial % 2 == 0 ? 1 : 0;
    inputs.push_back(Tensor::FromFloats(dtype, std::move(shape), values));
  }
  return inputs;
}

}  // namespace ge
