#include "runtime_rt2/format/summary.h"

#include <map>

#include "runtime_rt2/base/text.h"
#include "runtime_rt2/format/features.h"
#include "runtime_rt2/format/parts.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2 {

std::vector<EncodingTotal> WeightsByEncoding(const fb::Plan& plan) {
  std::vector<EncodingTotal> totals(Codecs().size());
  for (const fb::Weight* weight : OrEmpty(plan.weights())) {
    EncodingTotal& total = totals[weight->encoding()];
    total = {EncodingOf(*weight), total.weights + 1, total.bytes + WeightBytes(*weight)};
  }
  std::erase_if(totals, [](const EncodingTotal& total) { return total.weights == 0; });
  return totals;
}

std::vector<std::string> FormatSummary(uint32_t version, const fb::Plan& plan) {
  std::vector<std::string> lines = {Text("format: {}", version)};
  for (const auto& [encoding, weights, bytes] : WeightsByEncoding(plan))
    lines.push_back(Text("weights as {}: {}, in {} bytes", CodecOf(encoding).name, weights, bytes));
  for (const auto& [name, device, chip, bytes] : PartsOf(plan)) {
    lines.push_back(Text("part {}: {} bytes for the device {}{}", name, bytes, device,
                         chip.empty() ? "" : Text(" ({})", chip)));
  }
  std::map<std::string, std::vector<std::string>> members;
  for (const Feature& feature : FeaturesOf(plan)) {
    if (!feature.is_field) members[feature.kind].push_back(feature.member);
  }
  for (const auto& [kind, names] : members)
    lines.push_back(Text("features of {}: {}", kind, Join(names)));
  return lines;
}

}  // namespace rt2
