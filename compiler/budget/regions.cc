#include "compiler/budget/regions.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <string_view>
#include <utility>

#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr auto kElementwiseOps = std::to_array<std::string_view>(
    {"Add", "Adds", "ClipByValue", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu",
     "Mish", "Mul", "Muls", "RealDiv", "Relu", "Sigmoid", "Softplus", "Sub", "Swish", "Tanh"});
constexpr auto kArithmeticOps = std::to_array<std::string_view>({"Add", "Mul", "Sub"});
constexpr auto kAveragingOps = std::to_array<std::string_view>(
    {"AveragePool", "AvgPoolV2", "GlobalAveragePool", "ReduceMean"});
constexpr auto kSelectingOps =
    std::to_array<std::string_view>({"ConcatD", "Identity", "MaxPool", "MaxPoolV3", "PadV3",
                                     "Reshape", "SplitV", "StridedSliceV2", "Transpose"});

bool IsAmong(const Node& node, std::span<const std::string_view> types) {
  return std::ranges::count(types, node.type()) > 0;
}

bool Selects(const Node& node) {
  if (node.Is("Resize")) return node.attr<std::string>("mode") == "nearest";
  return IsAmong(node, kSelectingOps);
}

// The float32 inputs that are computed in each run.
std::vector<const Value*> Operands(const Node& node) {
  std::vector<const Value*> operands;
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->dtype() == DataType::kFloat && input->constant() == nullptr)
      operands.push_back(input);
  }
  return operands;
}

bool HasOnlyScalarConstants(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) {
    return input == nullptr || input->constant() == nullptr || input->constant()->count() == 1;
  });
}

// The step that makes the value applies such a clamp before it rounds.
bool IsClampedAtOnce(const Value& value) {
  const Node* clip = OnlyReader(&value, "ClipByValue");
  return OnlyReader(&value, "Relu") != nullptr ||
         (clip != nullptr && Operands(*clip).size() == 1 && HasOnlyScalarConstants(*clip));
}

Interval LimitsOf(const Value& x) {
  const auto only = [&](std::string_view type) { return OnlyReader(&x, type) != nullptr; };
  const Node* sigmoid = AnyReader(&x, "Sigmoid");
  const Node* gate = sigmoid != nullptr ? OnlyReader(sigmoid->output(), "Mul") : nullptr;
  const bool is_silu =
      gate != nullptr && x.uses().size() == 2 && OtherInput(*gate, sigmoid->output()) == &x;
  if (is_silu || only("Mish")) return {-8, kInfinity};
  if (only("HardSwish") || only("Gelu")) return {-4, kInfinity};
  if (only("Sigmoid") || only("Tanh")) return {-8, 8};
  return {-kInfinity, kInfinity};
}

class RegionFinder {
 public:
  RegionFinder(const Graph& graph, const std::set<std::string>& kept_nodes, bool enclosed)
      : nodes_(graph.SortedOperations()), kept_nodes_(kept_nodes), enclosed_(enclosed) {}

  std::vector<ByteTensor> Find(std::span<const ConstantProduct* const> products) {
    for (const ConstantProduct* product : products) {
      if (product->is_conv) {
        convs_.insert(product->node);
        conv_inputs_.insert(&product->input());
      }
      if (product->is_conv || enclosed_) from_bytes_.insert(&product->result());
      if (enclosed_) closing_.insert(&AfterClamp(product->result()));
    }
    for (const Node* node : nodes_) Reach(*node);
    for (size_t i = nodes_.size(); i-- > 0;) DropIfIdle(*nodes_[i]);
    for (const Node* node : nodes_) {
      for (const Value* output : node->outputs()) List(*output);
    }
    for (const Node* node : nodes_) {
      if (members_.contains(node) && Selects(*node)) JoinFamilies(*node);
    }
    for (ByteTensor& tensor : tensors_) tensor.family = FamilyOf(tensor.family);
    return std::move(tensors_);
  }

 private:
  static const Value& AfterClamp(const Value& value) {
    return IsClampedAtOnce(value) ? *value.uses()[0].node->output() : value;
  }

  // The tensor of which `value` is an element-wise function.
  const Value* ArgumentOf(const Value* value) const {
    const auto found = arguments_.find(value);
    return found != arguments_.end() ? found->second : value;
  }

  bool IsFunction(const Node& node) const {
    return node.output_count() == 1 && arguments_.contains(node.output());
  }

  // Takes in a node that could work on the bytes that are there.
  void Reach(const Node& node) {
    const std::vector<const Value*> operands = Operands(node);
    const auto is_from_bytes = [&](const Value* value) { return from_bytes_.contains(value); };
    const auto is_at_hand = [&](const Value* value) {
      return is_from_bytes(value) || conv_inputs_.contains(value);
    };
    if (node.output_count() == 0 || !node.output()->type().known() ||
        node.output()->dtype() != DataType::kFloat || kept_nodes_.contains(node.name()) ||
        std::ranges::none_of(operands, is_from_bytes) || !std::ranges::all_of(operands, is_at_hand))
      return;
    const Value* argument = ArgumentOf(operands[0]);
    const bool is_function =
        IsAmong(node, kElementwiseOps) && HasOnlyScalarConstants(node) &&
        std::ranges::all_of(operands, [&](const Value* x) { return ArgumentOf(x) == argument; });
    const bool combines = IsAmong(node, kArithmeticOps) && operands.size() == 2;
    if (!is_function && !combines && !IsAmong(node, kAveragingOps) && !Selects(node)) return;
    if (is_function && !enclosed_ && !IsClampedAtOnce(*operands[0]))
      arguments_[node.output()] = argument;
    members_.insert(&node);
    from_bytes_.insert(node.outputs().begin(), node.outputs().end());
  }

  bool ReadsBytes(const Use& use) const {
    return members_.contains(use.node) || (use.port == 0 && convs_.contains(use.node));
  }

  // Rounding gains nothing on a path that ends in floats.
  void DropIfIdle(const Node& node) {
    const auto leads_on = [&](const Value* output) {
      return closing_.contains(output) ||
             std::ranges::any_of(output->uses(), [&](const Use& use) { return ReadsBytes(use); });
    };
    if (members_.contains(&node) && std::ranges::none_of(node.outputs(), leads_on))
      members_.erase(&node);
  }

  void List(const Value& value) {
    if (value.dtype() != DataType::kFloat) return;
    const bool made_in_bytes = from_bytes_.contains(&value) &&
                               (members_.contains(&value.producer()) || IsProductResult(value));
    if (made_in_bytes && (IsClampedAtOnce(value) || IsActivatedAtOnce(value))) return;
    // A whole function is one table, so nothing is rounded inside it.
    const bool is_inside = ArgumentOf(&value) != &value;
    bool wanted = closing_.contains(&value);
    std::vector<QuantizerPair::Reader> readers;
    for (const Use& use : value.uses()) {
      if ((is_inside && IsFunction(*use.node)) || kept_nodes_.contains(use.node->name())) continue;
      wanted = wanted || ReadsBytes(use);
      // If all read the bytes, the floats need never be written.
      if (made_in_bytes || ReadsBytes(use)) readers.push_back({use.node->id(), use.port});
    }
    if (!wanted || readers.empty()) return;
    std::ranges::sort(readers, {}, [](const auto& use) { return std::pair(use.node, use.port); });
    places_[&value] = tensors_.size();
    tensors_.push_back({&value, std::move(readers), tensors_.size(), LimitsOf(value)});
  }

  // A convolution's step can apply the function to its floats, which spares one rounding.
  bool IsActivatedAtOnce(const Value& value) const {
    return convs_.contains(&value.producer()) &&
           std::ranges::all_of(value.uses(), [&](const Use& use) { return IsFunction(*use.node); });
  }

  bool IsProductResult(const Value& value) const {
    return convs_.contains(&value.producer()) || closing_.contains(&AfterClamp(value));
  }

  size_t FamilyOf(size_t place) {
    while (tensors_[place].family != place)
      place = tensors_[place].family = tensors_[tensors_[place].family].family;
    return place;
  }

  void JoinFamilies(const Node& node) {
    std::vector<const Value*> values = Operands(node);
    values.insert(values.end(), node.outputs().begin(), node.outputs().end());
    std::erase_if(values, [&](const Value* value) { return !places_.contains(value); });
    for (const Value* value : values)
      tensors_[FamilyOf(places_.at(value))].family = FamilyOf(places_.at(values[0]));
  }

  std::vector<Node*> nodes_;
  const std::set<std::string>& kept_nodes_;
  bool enclosed_;
  // These are only asked, never listed, so their order does not matter.
  std::set<const Node*> convs_;
  std::set<const Node*> members_;
  std::set<const Value*> conv_inputs_;
  std::set<const Value*> from_bytes_;
  std::set<const Value*> closing_;
  std::map<const Value*, const Value*> arguments_;
  std::map<const Value*, size_t> places_;
  std::vector<ByteTensor> tensors_;
};

}  // namespace

std::vector<ByteTensor> FindByteTensors(const Graph& graph,
                                        std::span<const ConstantProduct* const> products,
                                        const std::set<std::string>& kept_nodes, bool enclosed) {
  return RegionFinder(graph, kept_nodes, enclosed).Find(products);
}

}  // namespace ge
