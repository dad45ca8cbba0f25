#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cache/entry/record.h"
#include "cache/local/local_store.h"
#include "cache/manifest/dependency_checker.h"
#include "cache/options.h"
#include "cache/remote/remote_store.h"

namespace cache {

struct Lookup {
  // On a hit, the manifest that the answer rests on. It lives as long as the Cache.
  const Manifest* manifest = nullptr;
  Answer answer;
  // On a miss, what was wrong with the newest entry that came close; empty if none did.
  std::string why_not;
  bool knows_key = false;  // Whether there was any entry, for other inputs if not for this.
};

// One build's view of all tiers. A broken tier costs one warning and time, never an error; only a
// key file that cannot be read makes the constructor throw.
class Cache {
 public:
  using Warn = std::function<void(const std::string&)>;
  // Says, from an answer's details, why it does not apply; empty if it does.
  using Validator = std::function<std::string(const std::string& details)>;

  Cache(Options options, Warn warn);

  const Options& options() const { return options_; }
  DependencyChecker& checker() { return checker_; }

  // Asks the local tier, and the remote if that has no answer. An entry's manifest is checked
  // once, so all lookups must come before anything runs that could change what it names.
  Lookup Find(const Digest& key, const Digest& input, const Validator& validate = nullptr);
  // Has the next request to the remote bring this key's entries too.
  void Expect(const Digest& key) { SlotOf(key); }
  // Gives the remote more time, before lookups whose misses would cost minutes.
  void WaitLonger();
  // Brings the large results of those keys that only the remote knows, all in one round.
  void Prefetch(std::span<const Digest> keys);

  // These take effect at Flush.
  void Store(const Digest& key, const Entry& entry);
  void PutNote(const Digest& subject, std::string note);
  std::string GetNote(const Digest& subject);

  // Gives each tier the entries that were stored or used and that it lacks.
  void Flush(const Counters& counters);
  // The same in the midst of a build, which then holds no large result in memory. Unless
  // `keep_locally`, those go only to the remote.
  void FlushEarly(bool keep_locally);
  // Whether the local tier has room for this besides all that the build has reserved. If not, it
  // warns: results that evict each other would all miss.
  bool Reserve(uint64_t bytes);

 private:
  enum class Origin : uint8_t { kLocal, kRemote, kThisBuild };
  struct Candidate {
    SealedEntry sealed;
    Origin origin;
    bool used = false;
    std::optional<Entry> opened;
    // Why it cannot be opened or does not hold here, once that is known.
    std::optional<std::string> rejection;
  };
  struct Slot {
    std::deque<Candidate> candidates;
    std::optional<Record> remote;  // Once it has been fetched.
  };

  void UseLocal(const std::function<void(const LocalStore&)>& body);
  Slot& SlotOf(const Digest& key);
  void FetchRecords();
  void Open(Candidate& candidate);
  bool Try(Candidate& candidate, const Digest& input, const Validator& validate, Lookup& lookup);
  const std::string* FindBlob(const BlobReference& blob);
  void NoteReplaced(const Digest& key, const Entry& newer);
  void FlushTiers(const Counters& counters, bool keep_blobs);
  void FlushLocally(const LocalStore& store, const Counters& counters, bool keep_blobs);
  void FlushRemotely();

  Options options_;
  Warn warn_;
  Keyring keys_;
  std::optional<LocalStore> local_;
  bool warned_of_local_ = false;
  bool local_discarded_ = false;  // Then it lacks even what this build has read from it.
  uint64_t reserved_bytes_ = 0;
  bool warned_of_room_ = false;
  std::optional<RemoteStore> remote_;
  DependencyChecker checker_;
  std::map<Digest, Slot> slots_;
  std::map<Digest, std::string> blobs_;
  std::set<Digest> local_blobs_;
  std::set<Digest> replaced_;  // Entries, by their digests.
  std::vector<Item> notes_;
};

}  // namespace cache
