#include <optional>
#include <set>
#include <utility>

#include "compiler/caching/cached_host.h"
#include "compiler/caching/key_chain.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

class ReplayingHost final : public CachedHost {
 public:
  explicit ReplayingHost(CachedBuild& build) : build_(build), chain_(build.build_key.digest()) {}

  std::vector<Registrations> Load(const std::vector<Plugin>& plugins) override {
    std::vector<Registrations> all;
    chain_.Append({});
    Replay({kImportSubject}, [&](const std::string& payload) {
      all = DecodeRegistrations(payload);
      if (all.size() != plugins.size()) throw rt2::Error(rt2::Code::kIo, "it is malformed");
    });
    return all;
  }

  void RunPass(const Plugin&, const PassRegistration& pass, PassContext& context) override {
    input_.Update(context);
    chain_.Append(build_.Request(input_.request()), &build_.model);
    const auto apply = [&](std::string payload) {
      ReplayPass(DecodePassRecord(std::move(payload)), *input_.constants(), context);
    };
    Replay({pass.name, true}, apply, &context);
  }

  std::string Query(const Plugin&, std::string_view subject, std::string_view request) override {
    std::string answer;
    chain_.Append(build_.Request(cache::Sha256(request)));
    Replay({std::string(subject)}, [&](std::string payload) { answer = std::move(payload); });
    return answer;
  }

  std::string Remember(const CachedWork& work) override {
    return Query({}, work.subject, work.key.view());
  }

  std::vector<CacheOutcome> Finish() override {
    output_.reset();
    cache::Manifest& reads = build_.reads.emplace();
    for (const cache::Manifest* manifest : manifests_)
      reads.insert(manifest->begin(), manifest->end());
    return outcomes_;
  }

 private:
  void Replay(CacheOutcome outcome, const std::function<void(std::string)>& apply,
              const PassContext* pass = nullptr) {
    CallbackDetails details;
    cache::Lookup lookup =
        build_.cache.Find(chain_.key(), chain_.input(), [&](const std::string& bytes) {
          details = DecodeDetails(bytes);
          return pass != nullptr ? FirstChangedRead(*pass, *input_.constants(), details) : "";
        });
    if (lookup.manifest == nullptr) Miss(WhyMissed(lookup, pass != nullptr));
    manifests_.insert(lookup.manifest);
    chain_.NoteReads(details);
    build_.answers.merge(details.answers);
    try {
      apply(std::move(lookup.answer.payload));
    } catch (const rt2::Error& error) {
      Miss(rt2::Text("an entry could not be replayed: {}", error.what()));
    }
    for (const Printed& piece : details.printed) Print(piece);
    outcome.saved_seconds = details.seconds;
    outcomes_.push_back(std::move(outcome));
  }

  std::string WhyMissed(const cache::Lookup& lookup, bool is_pass) const {
    if (!lookup.why_not.empty()) return lookup.why_not;
    if (outcomes_.empty()) return build_.build_key.WhatChanged(build_.cache);
    if (!lookup.knows_key) return "this model is new to the cache";
    return is_pass ? "the graph, the custom ops or an earlier hook changed"
                   : "this input is new to the cache";
  }

  [[noreturn]] void Miss(std::string reason) {
    if (output_) output_->Drop();
    throw CacheMiss{std::move(reason), chain_.key()};
  }

  CachedBuild& build_;
  KeyChain chain_;
  PassInput input_;
  std::vector<CacheOutcome> outcomes_;
  std::set<const cache::Manifest*> manifests_;
  std::optional<HeldOutput> output_{std::in_place};
};

}  // namespace

std::unique_ptr<CachedHost> NewReplayingHost(CachedBuild& build) {
  return std::make_unique<ReplayingHost>(build);
}

}  // namespace ge
