#include "compiler/lowering/core/coded_weights.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

using Channel = Coding::Channel;

// Bounds the walk through a recipe, whose nodes may have several readers.
constexpr int kMostNodes = 256;

// The distance between neighbours along an axis, in row-major order.
int64_t StrideOf(const Value& value, size_t axis) {
  return CountOf(std::span(value.dims()).subspan(axis + 1));
}

struct Match {
  Coding coding;
  const Value* source = nullptr;  // The codes, if they need no new nodes.
  Value* codes = nullptr;         // Always set, if there is a builder.
  int scalings = 0;
};

// Gives each index of `axis` a channel of its own. False if they run along another axis.
bool Spread(Coding& coding, const Value& value, size_t axis) {
  if (coding.axis) return coding.axis == axis;
  coding.axis = axis;
  coding.channels.assign(*value.dims()[axis].constant(), Channel(coding.channels[0]));
  return true;
}

class Matcher {
 public:
  Matcher(const ConstantEvaluator& evaluator, CoreBuilder* builder)
      : evaluator_(evaluator), builder_(builder) {}

  Match Of(const Value& value) {
    const bool fits_float = IsFloat(value.dtype()) && SizeOf(value.dtype()) <= sizeof(float);
    std::optional<Match> match;
    if (fits_float && ++visited_ <= kMostNodes && CountOf(value.dims()) > 0)
      match = Through(value.producer());
    if (!match) return Itself(value);
    std::vector<Channel>& channels = match->coding.channels;
    if (std::ranges::count(channels, channels[0]) == std::ssize(channels)) {
      channels.resize(1);
      match->coding.axis.reset();
    }
    return *std::move(match);
  }

 private:
  static Match Itself(const Value& value) {
    return {{.codes = value.dtype()}, &value, value.producer().output(value.port())};
  }

  std::optional<Match> Through(const Node& node) {
    if (node.Is("Cast")) return ThroughCast(*node.input(0), node.output()->dtype());
    if (node.Is("Sub") || node.Is("Mul") || node.Is("RealDiv")) return ThroughArithmetic(node);
    if (node.Is("ConcatD")) return ThroughConcat(node);
    if (!node.Is("Transpose") && !node.Is("Reshape") && !node.Is("Window") && !node.Is("GatherV2"))
      return {};
    Match match = Of(*node.input(0));
    if (match.source == node.input(0) || (match.coding.axis && !MoveChannels(node, match.coding)))
      return {};
    std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
    inputs[0] = match.codes;
    return Rearranged(std::move(match), node, std::move(inputs));
  }

  Match Rearranged(Match match, const Node& node, std::vector<Value*> inputs) const {
    match.source = nullptr;
    if (builder_ == nullptr) return match;
    NodeSpec spec = CopyOf(node);
    spec.inputs = std::move(inputs);
    match.codes = builder_->Add(std::move(spec))[0];
    return match;
  }

  std::optional<Match> ThroughCast(const Value& input, DataType to) {
    if (HoldsBytes(input)) return Itself(input);
    if (!IsFloat(input.dtype()) || input.dtype() == DataType::kDouble) return {};
    Match match = Of(input);
    if (to == DataType::kFloat || (match.scalings == 0 && match.coding.codes == to)) return match;
    if (IsFloat(match.coding.codes) || match.coding.rounding != DataType::kFloat ||
        !match.coding.exact || !match.coding.Each(&Channel::divisor).empty())
      return {};
    if (match.scalings > 0) match.coding.rounding = to;
    return match;
  }

  std::optional<Match> ThroughArithmetic(const Node& node) {
    const Value& result = *node.output();
    const size_t port = node.Is("Mul") && node.input(0)->dims() != result.dims() ? 1 : 0;
    const Value& operand = *node.input(1 - port);
    const int64_t count = CountOf(operand.dims());
    const auto along = std::ranges::find(operand.dims(), Expr(count));
    if (node.input(port)->dims() != result.dims() || count == CountOf(result.dims()) ||
        (count > 1 && along == operand.dims().end()))
      return {};
    Match match = Of(*node.input(port));
    Coding& coding = match.coding;
    const bool unscaled_bytes = !IsFloat(coding.codes) && match.scalings == 0;
    const bool in_16_bits = result.dtype() != DataType::kFloat;
    if ((node.Is("Sub") || in_16_bits) && (!unscaled_bytes || node.Is("RealDiv"))) return {};
    if (count > 1 && !Spread(coding, result, result.rank() - (operand.dims().end() - along)))
      return {};

    const std::vector<double> numbers = evaluator_.compute(operand).ToFloats();
    for (size_t i = 0; i < coding.channels.size(); ++i) {
      if (!Apply(node, numbers[count > 1 ? i : 0], coding, coding.channels[i])) return {};
    }
    if (node.Is("Sub")) return match;
    ++match.scalings;
    if (in_16_bits) coding.rounding = result.dtype();
    return match;
  }

  static bool Apply(const Node& node, double number, Coding& coding, Channel& channel) {
    if (node.Is("Sub")) {
      return std::exchange(channel.zero, static_cast<float>(number)) == 0 &&
             AsByte(number, coding.codes);
    }
    const bool is_rounded = coding.rounding != DataType::kFloat;
    if (node.Is("RealDiv") && !is_rounded && channel.divisor == 1) {
      channel.divisor = static_cast<float>(number);
      return std::isnormal(channel.divisor) &&
             (channel.scale == 0 || std::isnormal(channel.scale / channel.divisor));
    }
    float& factor = is_rounded ? channel.gain : channel.scale;
    const bool is_exact = node.Is("Mul") && channel.divisor == 1 && (factor == 1 || factor == 0);
    coding.exact = coding.exact && is_exact;
    factor = static_cast<float>(node.Is("Mul") ? factor * number : factor / number);
    return is_exact || (std::isnormal(factor) && std::isnormal(factor / channel.divisor));
  }

  // From the node's input to its result.
  static bool MoveChannels(const Node& node, Coding& coding) {
    const Value& from = *node.input(0);
    const Value& to = *node.output();
    size_t& axis = *coding.axis;
    const auto pick = [&](int64_t start, int64_t step, int64_t repeats) {
      const std::vector<Channel> all = std::exchange(coding.channels, {});
      for (int64_t i = 0; i < *to.dims()[axis].constant(); ++i)
        coding.channels.push_back(all[(start + i / repeats * step) % std::ssize(all)]);
    };
    if (node.Is("Transpose")) {
      const AxisOrder order = AxesIn(*node.input(1), from.rank());
      axis = std::ranges::find(order, axis) - order.begin();
    } else if (node.Is("Window")) {
      const auto at = [&](size_t port) {
        return *(*node.input(port)->elements())[axis].constant();
      };
      pick(at(1), at(3), 1);
    } else if (node.Is("GatherV2")) {
      const size_t gathered = AxesIn(*node.input(2), from.rank())[0];
      if (gathered == axis) return false;
      if (gathered < axis) axis = axis + to.rank() - from.rank();
    } else {
      // The channels must lie within one axis, along which each may now repeat.
      const int64_t stride = StrideOf(from, axis);
      for (axis = 0; StrideOf(to, axis) > stride;) ++axis;
      const int64_t extent = CountOf(std::span(to.dims()).subspan(axis));
      if (stride % StrideOf(to, axis) != 0 || extent % (stride * std::ssize(coding.channels)) != 0)
        return false;
      pick(0, 1, stride / StrideOf(to, axis));
    }
    return true;
  }

  std::optional<Match> ThroughConcat(const Node& node) {
    const size_t axis = AxisFromStart(node.attr<int64_t>("concat_dim"), node.output()->rank());
    std::optional<Match> whole;
    std::vector<Value*> parts;
    for (const Value* input : node.inputs()) {
      Match part = Of(*input);
      if (part.source == input || !Spread(part.coding, *input, axis)) return {};
      parts.push_back(part.codes);
      if (!whole) {
        whole = std::move(part);
        continue;
      }
      Coding& coding = whole->coding;
      if (part.coding.codes != coding.codes || part.coding.rounding != coding.rounding) return {};
      coding.channels.insert(coding.channels.end(), part.coding.channels.begin(),
                             part.coding.channels.end());
      coding.exact = coding.exact && part.coding.exact;
      whole->scalings = std::max(whole->scalings, part.scalings);
    }
    return Rearranged(*std::move(whole), node, std::move(parts));
  }

  const ConstantEvaluator& evaluator_;
  CoreBuilder* builder_;
  int visited_ = 0;
};

}  // namespace

std::vector<double> Coding::Each(float Channel::* field) const {
  std::vector<double> numbers;
  for (const Channel& channel : channels) numbers.push_back(channel.*field);
  if (std::ranges::count(numbers, Channel().*field) == std::ssize(numbers)) numbers.clear();
  return numbers;
}

bool HasNarrowSource(const Value& constant) {
  if (constant.constant() != nullptr || !IsFloat(constant.dtype()) ||
      CountOf(constant.dims()) <= kSmallConstant)
    return false;
  return std::ranges::any_of(ConstantRecipe(constant.producer()), [&](const Node* part) {
    return part->Is("Cast") && SizeOf(part->input(0)->dtype()) < SizeOf(constant.dtype());
  });
}

Coding CodingOf(const Value& constant, const ConstantEvaluator& evaluator) {
  return Matcher(evaluator, nullptr).Of(constant).coding;
}

Value* CodesOf(CoreBuilder& builder, Value* constant) {
  return Matcher(builder.context().evaluator, &builder).Of(*constant).codes;
}

}  // namespace ge
