#include "compiler/targets/target_cache.h"

#include <algorithm>
#include <utility>

#include "compiler/console/console.h"

namespace ge {
namespace {

using cache::Digest;
using cache::Hasher;
using rt2::Error;
using rt2::Text;
using Result = CacheOutcome::Result;

}  // namespace

TargetCache::TargetCache(const TargetPlugin& plugin, const TargetSettings& settings,
                         CachingHost& host)
    : plugin_(plugin),
      host_(host),
      cache_(*host.cache()),
      results_(cache_),
      fingerprints_(settings.others, cache_.checker().files()),
      source_(
          Hasher().Add(fingerprints_.OfSource(plugin.path())).Add(plugin.soc_version()).Finish()) {
  // The values are among the reads, as only the target knows which of them are paths.
  Hasher key;
  key.Add("introduction").Add(source_);
  for (const auto& [name, value] : settings.others) key.Add(name);
  introduction_key_ = key.Finish();

  const bool found = FindIntroduction([&](const std::string& details) {
    const std::vector<TargetRead> reads = DecodeIntroduction(details).reads;
    std::string change = fingerprints_.FirstChange(reads, /*needs_tools=*/true);
    if (!change.empty() && fingerprints_.FirstChange(reads, /*needs_tools=*/false).empty())
      borrowed_.push_back(details);
    return change;
  });
  CacheOutcome outcome = {Text("setting up the target {}", plugin.name())};
  if (found || !borrowed_.empty()) {
    if (found) borrowed_.clear();
    if (!found) introduction_ = DecodeIntroduction(borrowed_.front());
    why_new_.clear();
    outcome.saved_seconds = introduction_.seconds;
  } else {
    outcome.result = Result::kMiss;
    outcome.reason = why_new_;
    Introduce();
  }
  host_.Note(std::move(outcome));
}

bool TargetCache::FindIntroduction(const cache::Cache::Validator& validate) {
  const cache::Lookup lookup = cache_.Find(introduction_key_, introduction_key_, validate);
  if (lookup.manifest != nullptr) {
    introduction_ = DecodeIntroduction(lookup.answer.details);
    return true;
  }
  why_new_ =
      lookup.why_not.empty() ? "this target, chip or option is new to the cache" : lookup.why_not;
  return false;
}

void TargetCache::Introduce() {
  introduction_ = plugin_.Introduce(&fingerprints_);
  cache::Entry entry;
  entry.answers[introduction_key_].details = Encode(introduction_);
  cache_.Store(introduction_key_, entry);
}

Digest TargetCache::KeyOf(Job job, const Digest& model) const {
  return Hasher()
      .Add(source_)
      .Add(DigestOf(introduction_.reads))
      .Add(static_cast<uint64_t>(job))
      .Add(model)
      .Finish();
}

cache::LargeResults::Found TargetCache::FindResult(Job job, const Digest& model) {
  return results_.Find(KeyOf(job, model), [&](const std::string& reads) {
    return fingerprints_.FirstChange(DecodeReads(reads), /*needs_tools=*/borrowed_.empty());
  });
}

// Settles on the first version of the tools that has judged all these models.
void TargetCache::Borrow(Job job, std::span<const Digest> models) {
  const auto has_all = [&](const std::string& details) {
    introduction_ = DecodeIntroduction(details);
    for (const Digest& model : models) cache_.Expect(KeyOf(job, model));
    return std::ranges::all_of(
        models, [&](const Digest& model) { return FindResult(job, model).bytes.has_value(); });
  };
  const auto found = std::find_if(borrowed_.begin(), borrowed_.end() - 1, has_all);
  borrowed_ = {*found};
  FindIntroduction(
      [&](const std::string& details) { return details == borrowed_.front() ? "" : "another"; });
}

void TargetCache::Expect(Job job, std::span<const Digest> models) {
  if (!borrowed_.empty()) Borrow(job, models);
  for (const Digest& model : models) cache_.Expect(KeyOf(job, model));
}

bool TargetCache::Find(Job job, const Digest& model, const std::string& subject,
                       const std::function<void(std::string)>& accept) {
  cache::LargeResults::Found found = FindResult(job, model);
  try {
    if (found.bytes) {
      accept(std::move(*found.bytes));
      host_.Note({.subject = subject, .saved_seconds = found.seconds});
      return true;
    }
  } catch (const Error& error) {
    found.why_not = error.what();
  }
  last_miss_ = !found.why_not.empty() ? found.why_not
               : !why_new_.empty()    ? why_new_
               : job == Job::kCheck   ? "this graph is new to the target"
                                      : "this part is new to the cache";
  host_.Note({.subject = subject, .result = Result::kMiss, .reason = last_miss_});
  return false;
}

void TargetCache::RequireTools() {
  if (borrowed_.empty()) return;
  try {
    Introduce();
  } catch (const Error& error) {
    throw Error(error.code(), "{}\nThe cache cannot stand in for the vendor's tools: {}",
                error.what(), last_miss_);
  }
  borrowed_.clear();
}

void TargetCache::Store(Job job, const Digest& model, const Reply& reply, double seconds) {
  results_.Store(KeyOf(job, model), reply.answer, Encode(reply.reads), seconds,
                 /*holds_weights=*/job == Job::kCompile);
}

void TargetCache::PrintNotes() const {
  if (!borrowed_.empty()) {
    PrintLine(
        Text("Note: the tools of the target {} are not installed here, so the parts are "
             "those that another machine's tools compiled.",
             plugin_.name()));
  }
  const cache::Options& options = cache_.options();
  if (options.remote_url.empty() || !options.remote_writable) return;
  PrintLine(options.share_weights
                ? "Note: the parts hold the model's weights, and --share_weights sends them to the "
                  "remote cache."
                : "Note: the parts hold the model's weights, so they stay out of the remote cache; "
                  "--share_weights sends them there.");
}

}  // namespace ge
