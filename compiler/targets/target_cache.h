// Where a target's answers are filed. Its introduction is found by its source, chip and options,
// and lists the tools that it uses. The digest of all those is the root of its other keys. An
// answer holds only while what else its job was seen to read stays the same.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cache/large_results.h"
#include "compiler/caching/caching_host.h"
#include "compiler/targets/plugin.h"

namespace ge {

class TargetCache {
 public:
  // Runs the plug-in unless the cache has its introduction.
  TargetCache(const TargetPlugin& plugin, const TargetSettings& settings, CachingHost& host);

  const TargetDescription& description() const { return introduction_.description; }
  Fingerprints& fingerprints() { return fingerprints_; }

  // Before the lookups of these models.
  void Expect(Job job, std::span<const cache::Digest> models);
  // `accept` throws for an answer that is malformed. False for a miss.
  bool Find(Job job, const cache::Digest& model, const std::string& subject,
            const std::function<void(std::string answer)>& accept);
  // Before the first worker starts. Throws if the vendor's tools are not on this machine.
  void RequireTools();
  void Store(Job job, const cache::Digest& model, const Reply& reply, double seconds);

  // Tells the user where the parts came from, and where they go.
  void PrintNotes() const;

 private:
  bool FindIntroduction(const cache::Cache::Validator& validate);
  void Introduce();
  void Borrow(Job job, std::span<const cache::Digest> models);
  cache::LargeResults::Found FindResult(Job job, const cache::Digest& model);
  cache::Digest KeyOf(Job job, const cache::Digest& model) const;

  const TargetPlugin& plugin_;
  CachingHost& host_;
  cache::Cache& cache_;
  cache::LargeResults results_;
  Fingerprints fingerprints_;
  cache::Digest source_;  // With the chip.
  cache::Digest introduction_key_;
  Introduction introduction_;
  std::string why_new_;  // Why the introduction was missed, if it was.
  std::string last_miss_;
  // On a machine without the tools: the introductions of machines that have them, newest first.
  std::vector<std::string> borrowed_;
};

}  // namespace ge
