// A run alternates: the CPU does all that it can, then the NPU, and so on. Each node takes the
// earliest turn that its inputs allow, and each of the NPU's turns is a part. No cut has fewer.
#include "compiler/partition/cut.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "compiler/partition/folding.h"

namespace ge {
namespace {

constexpr size_t kCpu = SIZE_MAX;
constexpr size_t kUnread = SIZE_MAX - 1;

double BytesOf(std::span<Value* const> values) {
  double bytes = 0;
  for (const Value* value : values) bytes += HasFixedShape(*value) ? FixedBytes(*value) : 0;
  return bytes;
}

std::vector<Value*> WeightsOf(const Operations& operations, const Node& node) {
  std::vector<Value*> weights;
  for (Value* input : node.inputs()) {
    if (input != nullptr && operations.IsConstant(*input))
      weights.push_back(operations.IsDequantized(*input) ? input->producer().input(0) : input);
  }
  return weights;
}

class Cutter {
 public:
  Cutter(const Operations& operations, const std::vector<bool>& refused)
      : operations_(operations), refused_(refused), part_of_(refused.size(), kCpu) {}

  std::vector<Part> Run(const std::optional<PartCosts>& costs) {
    TakeTurns();
    if (costs) {
      DropIdlePieces(*costs);
      AdoptFeeders(*costs, DropSmallParts(*costs));
    }
    std::vector<Part> parts = Gather(part_of_, weight_bytes_.size());
    std::erase_if(parts, [](const Part& part) { return part.nodes.empty(); });
    return parts;
  }

 private:
  void TakeTurns() {
    std::vector<size_t> turns(part_of_.size());
    for (const Operation& operation : operations_.all()) {
      const Node& node = *operation.node;
      size_t& turn = turns[node.id()];
      const auto wait_for = [&](const Node& before) {
        const bool comes_back = part_of_[before.id()] != kCpu && refused_[node.id()];
        turn = std::max(turn, turns[before.id()] + (comes_back ? 1 : 0));
      };
      for (const Value* read : operation.reads) wait_for(read->producer());
      for (const Node* before : node.control_inputs()) wait_for(*before);
      if (refused_[node.id()]) continue;
      const bool follows = operation.group != nullptr && operation.group != &node;
      while (!follows && !TakeWeights(node, turn)) ++turn;
      part_of_[node.id()] = turn;
    }
  }

  // False if they would make the part too large.
  bool TakeWeights(const Node& node, size_t part) {
    weight_bytes_.resize(std::max(weight_bytes_.size(), part + 1));
    std::vector<Value*> weights = WeightsOf(operations_, node);
    std::erase_if(weights, [&](Value* weight) { return held_weights_.contains({part, weight}); });
    const double total = weight_bytes_[part] + BytesOf(weights);
    if (total > kMaxWeightBytes && weight_bytes_[part] > 0) return false;
    weight_bytes_[part] = total;
    for (const Value* weight : weights) held_weights_.emplace(part, weight);
    return true;
  }

  // A piece of a part that is not connected to the rest must at least repay its own copies.
  void DropIdlePieces(const PartCosts& costs) {
    std::vector<size_t> roots(part_of_.size());
    std::iota(roots.begin(), roots.end(), 0);
    const auto root_of = [&](size_t id) {
      while (roots[id] != id) id = roots[id] = roots[roots[id]];
      return id;
    };
    for (const Operation& operation : operations_.all()) {
      const NodeId id = operation.node->id();
      for (const Value* read : operation.reads) {
        const NodeId before = read->producer().id();
        if (part_of_[id] != kCpu && part_of_[id] == part_of_[before])
          roots[root_of(id)] = root_of(before);
      }
    }
    std::vector<size_t> piece_of(roots.size(), kCpu);
    size_t count = 0;
    for (size_t id = 0; id < roots.size(); ++id) {
      if (part_of_[id] == kCpu) continue;
      size_t& piece = piece_of[root_of(id)];
      if (piece == kCpu) piece = count++;
      piece_of[id] = piece;
    }
    for (const Part& piece : Gather(piece_of, count)) {
      if (piece.multiply_adds < costs.byte * piece.CopiedBytes()) Drop(piece);
    }
  }

  // Returns what each part saves.
  std::vector<double> DropSmallParts(const PartCosts& costs) {
    std::vector<double> savings;
    for (const Part& part : Gather(part_of_, weight_bytes_.size())) {
      savings.push_back(part.multiply_adds - costs.call - (costs.byte * part.CopiedBytes()));
      if (savings.back() <= 0) Drop(part);
    }
    return savings;
  }

  // A node that was dropped can still run later, in the one part that reads it.
  void AdoptFeeders(const PartCosts& costs, std::vector<double> savings) {
    std::vector<size_t> read_by(part_of_.size(), kUnread);
    for (const Value* output : operations_.graph().outputs())
      read_by[output->producer().id()] = kCpu;
    for (const Operation& operation : operations_.all() | std::views::reverse) {
      const NodeId id = operation.node->id();
      const size_t reader = read_by[id];
      if (part_of_[id] == kCpu && !refused_[id] && operation.group == nullptr && reader < kUnread) {
        const double more_bytes = BytesOf(operation.reads) - BytesOf(operation.node->outputs());
        const double gain = operation.multiply_adds - (costs.byte * more_bytes);
        if (gain >= -costs.call && savings[reader] + gain > 0 &&
            TakeWeights(*operation.node, reader)) {
          savings[reader] += gain;
          part_of_[id] = reader;
        }
      }
      for (const Value* read : operation.reads) {
        size_t& known = read_by[read->producer().id()];
        known = known == kUnread || known == part_of_[id] ? part_of_[id] : kCpu;
      }
    }
  }

  void Drop(const Part& part) {
    for (const Node* node : part.nodes) part_of_[node->id()] = kCpu;
  }

  std::vector<Part> Gather(const std::vector<size_t>& part_of, size_t count) const {
    std::vector<Part> parts(count);
    std::set<std::pair<size_t, const Value*>> crossings;
    const auto note_read = [&](size_t reader, Value* value) {
      const size_t writer = part_of[value->producer().id()];
      if (writer == reader) return;
      if (reader != kCpu && crossings.emplace(reader, value).second)
        parts[reader].inputs.push_back(value);
      if (writer != kCpu && crossings.emplace(writer, value).second)
        parts[writer].outputs.push_back(value);
    };
    for (const Operation& operation : operations_.all()) {
      const size_t part = part_of[operation.node->id()];
      for (Value* read : operation.reads) note_read(part, read);
      if (part == kCpu) continue;
      parts[part].nodes.push_back(operation.node);
      parts[part].multiply_adds += operation.multiply_adds;
    }
    for (Value* output : operations_.graph().outputs()) note_read(kCpu, output);
    // An edit outside a part should not change it, as it would be compiled again.
    for (Part& part : parts) {
      std::ranges::sort(part.outputs, {}, [](const Value* value) {
        return std::tuple(value->producer().id(), value->port());
      });
    }
    return parts;
  }

  const Operations& operations_;
  const std::vector<bool>& refused_;
  std::vector<size_t> part_of_;       // By node id.
  std::vector<double> weight_bytes_;  // By part.
  std::set<std::pair<size_t, const Value*>> held_weights_;
};

}  // namespace

double Part::CopiedBytes() const { return BytesOf(inputs) + BytesOf(outputs); }

std::vector<Part> Cut(const Operations& operations, const std::vector<bool>& refused,
                      const std::optional<PartCosts>& costs) {
  return Cutter(operations, refused).Run(costs);
}

double WeightBytes(const Operations& operations, const Node& node) {
  return BytesOf(WeightsOf(operations, node));
}

}  // namespace ge
