#include "compiler/lowering/core/rank_regions.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ops/liveness.h"

namespace ge {

bool SqueezesAll(const Node& node) {
  if (node.Is("Squeeze")) return node.attr<Ints>("axis").empty();
  if (!node.Is("SqueezeV3")) return false;
  const Value* axes = node.input(1);
  return axes == nullptr || (axes->type().dims && Product(axes->dims()) == 0);
}

RankRegions::RankRegions(HasAlternatives has_alternatives, Build build)
    : has_alternatives_(std::move(has_alternatives)), build_(std::move(build)) {}

bool RankRegions::Takes(Node& node) {
  std::set<size_t> read;
  bool reads_new = false;
  for (const Value* input : node.inputs()) {
    const auto found = region_of_.find(input);
    if (found != region_of_.end() && open_.contains(found->second)) {
      read.insert(found->second);
    } else {
      reads_new = reads_new || has_alternatives_(input);
    }
  }
  const bool may_open_rank = node.subgraph_count() > 0 || SqueezesAll(node);
  const bool joins = read.size() == 1 && !reads_new && !may_open_rank;
  std::set<size_t> before = joins ? std::set<size_t>() : read;
  if (!open_.empty() && HasEffects(node)) {
    for (const auto& [number, region] : open_) {
      if (region.has_effects && !read.contains(number)) before.insert(number);
    }
  }
  for (const size_t region : before) Close(region);
  if (!joins && std::ranges::none_of(node.inputs(), has_alternatives_)) return false;
  Add(node, joins ? *read.begin() : count_++);
  return true;
}

void RankRegions::BuildAll() {
  while (!open_.empty()) Close(open_.begin()->first);
}

void RankRegions::Add(Node& node, size_t region) {
  open_[region].nodes.push_back(&node);
  open_[region].has_effects |= HasEffects(node);
  for (const Value* input : node.inputs()) {
    if (has_alternatives_(input)) region_of_[input] = region;
  }
  for (const Value* output : node.outputs()) region_of_[output] = region;
}

void RankRegions::Close(size_t region) { build_(open_.extract(region).mapped().nodes); }

}  // namespace ge
