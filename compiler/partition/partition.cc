#include "compiler/partition/partition.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Text;
using PlacedPart = GearPartition::PlacedPart;

TargetModel ModelOf(const GearPartition& gear, const PlacedPart& placed) {
  return {placed.Label(), [&gear, &placed](std::string& bytes) {
            WriteOnnx(gear.operations(), placed.part, bytes);
          }};
}

Tensor TensorOf(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {DataType::kUint8, {std::ssize(*owner)}, std::as_bytes(std::span(*owner)), owner};
}

}  // namespace

Partition::Partition(const Graph& model, PartitionOptions options, Target& target)
    : options_(std::move(options)), target_(target) {
  Settle(model, Gelus::kAsWritten);
  // Qualcomm's compiler has no Erf. It finds a GELU in its formula, but not beside a quantiser.
  if (!Refuses("Erf") || model.Nodes("QuantizeLinear").empty()) return;
  std::deque<GearPartition> as_written;
  gears_.swap(as_written);
  Settle(model, Gelus::kWhole);
  if (Refuses("Gelu")) gears_.swap(as_written);
}

bool Partition::Refuses(std::string_view type) const {
  return std::ranges::any_of(gears_, [&](const GearPartition& gear) { return gear.Refuses(type); });
}

void Partition::Settle(const Graph& model, Gelus gelus) {
  for (size_t gear = 0; gear < (options_.gears ? options_.gears->values.size() : 1); ++gear)
    gears_.emplace_back(FixedGraph(model, options_.gears, gear, gelus), options_.kept_nodes);
  std::optional<PartCosts> costs;
  if (!options_.keep_small_parts) {
    // Copies count only once the refusals are known, as those decide what is copied.
    CutAndCheck(PartCosts{.call = target().call_cost});
    costs = {target().call_cost, target().byte_cost};
  }
  // A vendor may take a node only beside certain others, or refuse a type at a part's edge. So each
  // part is checked as it will be compiled. Every round but the last refuses more nodes.
  while (!CutAndCheck(costs)) {
  }
}

// True if the target takes all the parts.
bool Partition::CutAndCheck(const std::optional<PartCosts>& costs) {
  std::vector<std::pair<GearPartition*, PlacedPart*>> asked;
  std::vector<TargetModel> models;
  size_t count = 0;
  for (GearPartition& gear : gears_) {
    gear.Recut(costs);
    for (PlacedPart& placed : gear.parts()) {
      placed.code = {.name = Text("part{}", ++count),
                     .device = target().device,
                     .chip = options_.chip,
                     .multiply_adds = placed.part.multiply_adds};
      if (placed.checked) continue;
      asked.emplace_back(&gear, &placed);
      models.push_back(ModelOf(gear, placed));
    }
  }
  const std::vector<Refusals> answers = target_.Check(models);
  for (size_t i = 0; i < asked.size(); ++i) {
    const auto [gear, placed] = asked[i];
    placed->checked = answers[i].empty();
    for (const auto& [position, reason] : answers[i]) {
      const auto& [node, op] = placed->outline.origins.at(position);
      gear->Refuse(*node, Text("{} refuses {}: {}", target().name, op, reason));
    }
  }
  return std::ranges::all_of(answers, &Refusals::empty);
}

void Partition::Compile() {
  std::vector<PlacedPart*> parts;
  std::vector<TargetModel> models;
  for (GearPartition& gear : gears_) {
    for (PlacedPart& placed : gear.parts()) {
      parts.push_back(&placed);
      models.push_back(ModelOf(gear, placed));
    }
  }
  std::vector<CompiledPart> compiled = target_.Compile(models);
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i]->code.bytes = TensorOf(std::move(compiled[i].bytes));
    parts[i]->from_cache = compiled[i].from_cache;
  }
}

bool Partition::has_parts() const {
  return std::ranges::any_of(gears_,
                             [](const GearPartition& gear) { return !gear.parts().empty(); });
}

NpuOutcome Partition::Outcome() const {
  NpuOutcome outcome = {.target = target().name, .chip = options_.chip, .device = target().device};
  for (const GearPartition& gear : gears_) outcome.gears.push_back(gear.Outcome());
  return outcome;
}

std::vector<std::unique_ptr<Graph>> Partition::GraphsToLower() const {
  std::vector<std::unique_ptr<Graph>> graphs;
  for (const GearPartition& gear : gears_) graphs.push_back(gear.WithPartNodes());
  return graphs;
}

}  // namespace ge
