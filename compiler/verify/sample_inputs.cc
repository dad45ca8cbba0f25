#include "compiler/verify/sample_inputs.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <optional>
#include <random>
#include <set>
#include <string_view>
#include <utility>

#include "compiler/ops/core/control_flow.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/npy/npy.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr int64_t kMaxElements = int64_t{1} << 28U;

// For integers of which nothing is known, and then, if the model refuses those, for all.
constexpr std::array<Bounds, 3> kUnknownIntegers = {{{0, 7}, {0, 1}, {1, 1}}};
constexpr std::array<Bounds, 3> kAllIntegers = {{{0, 1}, {1, 1}, {0, 0}}};

// Their results hold values of their first input.
constexpr auto kMovingOps = std::to_array<std::string_view>(
    {"Cast", "Expand", "Flatten", "GatherV2", "Identity", "Reshape", "Slice", "SplitV", "Squeeze",
     "SqueezeV3", "StridedSliceV2", "Tile", "Transpose", "Unsqueeze", "UnsqueezeV3"});

// What a model does with an input's values.
struct Usage {
  std::optional<int64_t> table_size;  // Of the smallest table that they index.
  std::set<int64_t> compared_with;
};

std::optional<int64_t> TableSize(const Use& use) {
  const Node& node = *use.node;
  if (!node.Is("GatherV2") || use.port != 1 || !node.input(0)->type().dims) return std::nullopt;
  const std::optional<Expr> axis = KnownScalar(node.input(2));
  const Dims& dims = node.input(0)->dims();
  if (!axis || !axis->is_constant() || dims.empty()) return std::nullopt;
  return dims[*FloorMod(*axis, std::ssize(dims)).constant()].constant();
}

Usage UsageOf(const Value& input) {
  Usage usage;
  for (std::vector<const Value*> pending = {&input}; !pending.empty();) {
    const Value& value = *pending.back();
    pending.pop_back();
    for (const Use& use : value.uses()) {
      const Node& node = *use.node;
      if (const std::optional<int64_t> size = TableSize(use); size > 0) {
        usage.table_size = std::min(*size, usage.table_size.value_or(*size));
      } else if (node.Is("Equal") || node.Is("NotEqual")) {
        const std::optional<Expr> other = KnownScalar(node.input(1 - use.port));
        if (other && other->is_constant()) usage.compared_with.insert(*other->constant());
      } else if (use.port == 0 && std::ranges::count(kMovingOps, node.type()) > 0) {
        pending.insert(pending.end(), node.outputs().begin(), node.outputs().end());
      }
    }
  }
  return usage;
}

// Whether one of the words in the input's name, which may be joined in any way, begins with `stem`.
bool NameHas(const Node& input, std::string_view stem) {
  std::string words = " ";
  bool after_lower_case = false;
  for (const unsigned char c : input.name()) {
    if (std::isupper(c) != 0 && after_lower_case) words += ' ';
    after_lower_case = std::islower(c) != 0;
    words += std::isalpha(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';
  }
  return (words + " ").find(rt2::Text(" {}", stem)) != std::string::npos;
}

// That of the first batch of sequences among the inputs.
std::optional<int64_t> SequenceLength(const std::vector<Ints>& shapes) {
  const auto batch =
      std::ranges::find_if(shapes, [](const Ints& shape) { return shape.size() > 1; });
  return batch != shapes.end() ? std::optional((*batch)[1]) : std::nullopt;
}

std::optional<Bounds> LikelyIntegers(const Node& input, int64_t count,
                                     std::optional<int64_t> sequence_length, size_t trial) {
  const auto only = [](int64_t value) { return Bounds{value, value}; };
  const DataType dtype = input.output()->dtype();
  if (dtype == DataType::kBool) return count == 1 ? only(trial % 2 == 0 ? 1 : 0) : Bounds{0, 1};
  const Usage usage = UsageOf(*input.output());
  const int64_t most =
      SizeOf(dtype) == 1 ? (IsSignedInteger(dtype) ? INT8_MAX : UINT8_MAX) : INT16_MAX;
  if (usage.table_size)
    return Bounds{
        0, SizeOf(dtype) < 4 ? std::min(*usage.table_size - 1, most) : *usage.table_size - 1};
  if (count == 1 && trial < usage.compared_with.size())
    return only(*std::next(usage.compared_with.rbegin(), static_cast<ptrdiff_t>(trial)));
  if (NameHas(input, "sr ") || NameHas(input, "rate ")) return only(trial % 2 == 0 ? 16000 : 8000);
  if (NameHas(input, "len") && sequence_length)
    return Bounds{trial % 2 == 0 ? *sequence_length : (*sequence_length + 1) / 2, *sequence_length};
  if (SizeOf(dtype) == 1) return Bounds{IsSignedInteger(dtype) ? INT8_MIN : 0, most};
  return std::nullopt;
}

// Every other row ends in padding.
double MaskValue(const Ints& shape, int64_t index, size_t trial) {
  const int64_t length = shape.empty() ? 1 : shape.back();
  const bool padded = ((index / length) + trial) % 2 == 1 && length > 1;
  return padded && index % length >= length - std::max<int64_t>(length / 4, 1) ? 0 : 1;
}

// The standard's distributions differ between libraries; its engines do not.
double NextFloat(std::mt19937_64& random, const SampleOptions& options) {
  const uint64_t bits = random();
  const double unit = std::ldexp(static_cast<double>(bits >> 11U), -52) - 1;
  const double limit = !options.outliers ? std::sqrt(3.0) : bits % 8 == 0 ? 8 : 2;
  return (options.positive ? std::abs(unit) : unit) * limit;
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
  for (const Node* input : graph.InputNodes()) {
    const auto found = tensors.find(input->name());
    if (found == tensors.end())
      throw Error(Code::kInvalidArgument, "no array is named '{}', which is an input",
                  input->name());
    const Tensor& tensor = found->second;
    const DataType dtype = input->output()->dtype();
    const bool narrows = IsFloat(tensor.dtype()) && IsFloat(dtype) && SizeOf(dtype) == 2;
    inputs.push_back(narrows ? Tensor::FromFloats(dtype, tensor.shape(), tensor.ToFloats())
                             : tensor);
  }
  return inputs;
}

std::vector<std::vector<Distribution>> GuessDistributions(const Graph& graph,
                                                          const std::vector<Ints>& shapes,
                                                          size_t trial) {
  using Kind = Distribution::Kind;
  std::vector<std::vector<Distribution>> guesses(kUnknownIntegers.size() + kAllIntegers.size());
  const std::optional<int64_t> sequence_length = SequenceLength(shapes);
  for (const Node* input : graph.InputNodes()) {
    const int64_t count = ElementCount(shapes[guesses[0].size()]);
    const bool is_float = IsFloat(input->output()->dtype());
    std::optional<Distribution> likely;
    if (count > 1 && NameHas(*input, "mask")) {
      likely = {Kind::kMask};
    } else if (is_float) {
      likely = {Kind::kFloats};
    } else if (const auto integers = LikelyIntegers(*input, count, sequence_length, trial)) {
      likely = {Kind::kIntegers, *integers};
    }
    auto guess = guesses.begin();
    for (const Bounds bounds : kUnknownIntegers)
      (guess++)->push_back(likely.value_or(Distribution{Kind::kIntegers, bounds}));
    for (const Bounds bounds : kAllIntegers)
      (guess++)->push_back(is_float ? *likely : Distribution{Kind::kIntegers, bounds});
  }
  std::vector<std::vector<Distribution>> distinct;
  for (std::vector<Distribution>& guess : guesses) {
    if (std::ranges::count(distinct, guess) == 0) distinct.push_back(std::move(guess));
  }
  return distinct;
}

std::vector<Tensor> SeededInputs(const Graph& graph, const std::vector<Ints>& shapes,
                                 const std::vector<Distribution>& distributions,
                                 const SampleOptions& options) {
  std::mt19937_64 random(options.trial);
  std::vector<Tensor> inputs;
  for (const Node* input : graph.InputNodes()) {
    const Ints& shape = shapes[inputs.size()];
    const auto [kind, range] = distributions[inputs.size()];
    if (ElementCount(shape) > kMaxElements) {
      throw Error(Code::kInvalidInput, "input '{}' would have {} elements", input->name(),
                  ElementCount(shape));
    }
    std::vector<double> values(ElementCount(shape));
    for (size_t i = 0; i < values.size(); ++i) {
      if (kind == Distribution::Kind::kFloats) {
        values[i] = NextFloat(random, options);
      } else if (kind == Distribution::Kind::kIntegers) {
        const auto offset = static_cast<int64_t>(random() % (range.max - range.min + 1));
        values[i] = static_cast<double>(range.min + offset);
      } else {
        values[i] = MaskValue(shape, static_cast<int64_t>(i), options.trial);
      }
    }
    inputs.push_back(Tensor::FromFloats(input->output()->dtype(), shape, values));
  }
  return inputs;
}

}  // namespace ge
