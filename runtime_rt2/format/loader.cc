#include "runtime_rt2/format/loader.h"

#include <memory>

#include "runtime_rt2/format/features.h"
#include "runtime_rt2/format/forest.h"
#include "runtime_rt2/format/upgrade.h"

namespace rt2 {
namespace {

VerifiedPlan VerifyUpgraded(const OmSections& sections) {
  const auto upgraded = std::make_shared<const flatbuffers::DetachedBuffer>(
      UpgradeFormat1(sections.plan, sections.weights.size()));
  VerifiedPlan verified = VerifyPlan(std::as_bytes(std::span(upgraded->data(), upgraded->size())),
                                     sections.weights.size());
  verified.storage = upgraded;
  return verified;
}

}  // namespace

VerifiedPlan LoadPlan(const OmSections& sections) {
  RequireFeatures(sections.features);
  VerifiedPlan verified = sections.version == kOmVersion
                              ? VerifyPlan(sections.plan, sections.weights.size())
                              : VerifyUpgraded(sections);
  VerifyForests(*verified.plan, sections.weights);
  return verified;
}

}  // namespace rt2
