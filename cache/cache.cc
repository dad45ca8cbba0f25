#include "cache/cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "cache/entry/packing.h"

namespace cache {

Cache::Cache(Options options, Warn warn)
    : options_(std::move(options)),
      warn_(std::move(warn)),
      keys_(options_.sign_key_file, options_.trust_key_files) {
  options_.remote_writable &= options_.mode != Mode::kReadOnly;
  if (!options_.remote_url.empty())
    remote_.emplace(options_.remote_url, options_.remote_writable, warn_);
  try {
    local_.emplace(options_.folder, options_.max_bytes, options_.mode != Mode::kReadOnly);
    checker_.files() = FileDigests(local_->LoadFileDigests());
  } catch (const rt2::Error& error) {
    warn_(rt2::Text("there is no local cache: {}; name a folder with --cache_dir", error.what()));
  }
}

void Cache::UseLocal(const std::function<void(const LocalStore&)>& body) {
  if (!local_) return;
  std::string warning;
  try {
    body(*local_);
    return;
  } catch (const Damaged& error) {
    warning = error.what();
    local_discarded_ = true;
  } catch (const std::exception& error) {
    warning = rt2::Text("the local cache failed, which costs only time: {}", CauseOf(error));
    local_.reset();
  }
  if (!std::exchange(warned_of_local_, true)) warn_(warning);
}

Cache::Slot& Cache::SlotOf(const Digest& key) {
  if (slots_.contains(key)) return slots_.at(key);
  Slot& slot = slots_[key];
  UseLocal([&](const LocalStore& store) {
    const std::optional<std::string> bytes = store.Get({ItemKind::kRecord, key});
    if (!bytes) return;
    for (SealedEntry& entry : DecodeRecord(key, *bytes)) {
      slot.candidates.push_back({std::move(entry), Origin::kLocal});
    }
  });
  return slot;
}

// Fetches the remote's records of all keys so far, in one round trip.
void Cache::FetchRecords() {
  std::vector<Digest> keys;
  for (const auto& [key, slot] : slots_) {
    if (!slot.remote) keys.push_back(key);
  }
  std::vector<Record> records = remote_->GetRecords(keys);
  for (size_t i = 0; i < keys.size(); ++i) {
    Slot& slot = slots_.at(keys[i]);
    for (const SealedEntry& entry : records[i]) slot.candidates.push_back({entry, Origin::kRemote});
    slot.remote = std::move(records[i]);
  }
}

void Cache::Prefetch(std::span<const Digest> keys) {
  std::vector<Slot*> unknown;
  for (const Digest& key : keys) {
    if (remote_ && SlotOf(key).candidates.empty()) unknown.push_back(&SlotOf(key));
  }
  if (unknown.empty()) return;
  FetchRecords();
  std::vector<BlobReference> wanted;
  for (Slot* slot : unknown) {
    for (Candidate& candidate : slot->candidates) {
      if (!candidate.sealed.is_stub()) Open(candidate);
      if (!candidate.opened) continue;
      std::ranges::copy(candidate.sealed.Blobs(), std::back_inserter(wanted));
      break;
    }
  }
  for (auto& [name, bytes] : remote_->GetBlobs(wanted)) blobs_[name.digest] = std::move(bytes);
}

Lookup Cache::Find(const Digest& key, const Digest& input, const Validator& validate) {
  if (options_.mode == Mode::kRefresh) return {.why_not = "--cache_mode is refresh"};
  std::deque<Candidate>& candidates = SlotOf(key).candidates;
  Lookup lookup;
  for (size_t i = 0;; ++i) {
    if (i == candidates.size() && remote_) FetchRecords();
    if (i == candidates.size() || Try(candidates[i], input, validate, lookup)) return lookup;
  }
}

void Cache::Open(Candidate& candidate) {
  if (candidate.opened || candidate.rejection) return;
  const SealedEntry& sealed = candidate.sealed;
  if (!keys_.Accepts(sealed.digest(), sealed.signature())) {
    candidate.rejection = sealed.signature().empty()
                              ? "an unsigned entry was refused"
                              : "an entry that no trusted key signed was refused";
    return;
  }
  try {
    candidate.opened = sealed.Open();
  } catch (const std::exception& error) {
    candidate.rejection = CauseOf(error);
  }
}

bool Cache::Try(Candidate& candidate, const Digest& input, const Validator& validate,
                Lookup& lookup) {
  const auto refuse = [&](const std::string& reason) {
    if (lookup.why_not.empty()) lookup.why_not = reason;
    return false;
  };
  lookup.knows_key = true;
  if (candidate.sealed.is_stub()) {
    return candidate.sealed.IsStubFor(input) &&
           refuse(
               "its result holds computed weights, which its writer shares only with "
               "--share_weights");
  }
  Open(candidate);
  if (!candidate.opened) return refuse(candidate.rejection.value_or(""));
  const auto found = candidate.opened->answers.find(input);
  if (found == candidate.opened->answers.end()) return false;
  if (!candidate.rejection) candidate.rejection = checker_.FirstChange(candidate.opened->manifest);
  if (!candidate.rejection->empty()) return refuse(*candidate.rejection);

  Answer answer = found->second;
  try {
    const std::string reason = validate ? validate(answer.details) : "";
    if (!reason.empty()) return refuse(reason);
    if (const std::optional<BlobReference> blob = std::exchange(answer.blob, std::nullopt)) {
      const std::string* packed = FindBlob(*blob);
      if (packed == nullptr) return refuse("its result has been evicted");
      answer.payload = Unpack(*packed);
    }
  } catch (const rt2::Error& error) {
    return refuse(error.what());
  } catch (const std::bad_alloc& error) {
    return refuse(CauseOf(error));
  }
  candidate.used = true;
  lookup = {.manifest = &candidate.opened->manifest, .answer = std::move(answer)};
  return true;
}

const std::string* Cache::FindBlob(const BlobReference& blob) {
  if (const auto known = blobs_.find(blob.digest); known != blobs_.end()) return &known->second;
  std::optional<std::string> bytes;
  UseLocal([&](const LocalStore& store) { bytes = store.Get({ItemKind::kBlob, blob.digest}); });
  // The store's checksum has ruled out accidents. Only a signature calls for the slower proof.
  const bool must_prove = !options_.sign_key_file.empty() || !options_.trust_key_files.empty();
  if (bytes && (!must_prove || Sha256(*bytes) == blob.digest)) {
    local_blobs_.insert(blob.digest);
  } else {
    std::vector<Item> fetched = remote_ ? remote_->GetBlobs({&blob, 1}) : std::vector<Item>();
    if (fetched.empty()) return nullptr;
    bytes = std::move(fetched.front().bytes);
  }
  return &(blobs_[blob.digest] = std::move(*bytes));
}

// A refresh replaces the entries that hold here and have no answer that the newer one lacks.
void Cache::NoteReplaced(const Digest& key, const Entry& newer) {
  Slot& slot = SlotOf(key);
  if (remote_ && options_.remote_writable) FetchRecords();
  const auto is_answered = [&](const auto& answer) { return newer.answers.contains(answer.first); };
  for (Candidate& candidate : slot.candidates) {
    Open(candidate);
    if (candidate.opened && std::ranges::all_of(candidate.opened->answers, is_answered) &&
        checker_.FirstChange(candidate.opened->manifest).empty()) {
      replaced_.insert(candidate.sealed.digest());
    }
  }
}

void Cache::Store(const Digest& key, const Entry& entry) {
  if (options_.mode == Mode::kReadOnly) return;
  try {
    std::vector<Item> blobs;
    SealedEntry sealed(key, entry, keys_, blobs);
    if (sealed.bytes().size() > kMaxRecordBytes / 2) {
      throw rt2::Error(rt2::Code::kLimitExceeded, "its callbacks read or printed too much");
    }
    if (options_.mode == Mode::kRefresh) NoteReplaced(key, entry);
    SlotOf(key).candidates.push_front({std::move(sealed), Origin::kThisBuild, /*used=*/true});
    for (Item& blob : blobs) blobs_[blob.name.digest] = std::move(blob.bytes);
  } catch (const std::exception& error) {
    warn_(rt2::Text("a result was not cached: {}", CauseOf(error)));
  }
}

void Cache::PutNote(const Digest& subject, std::string note) {
  notes_.push_back({{ItemKind::kNote, subject}, std::move(note)});
}

std::string Cache::GetNote(const Digest& subject) {
  std::optional<std::string> note;
  UseLocal([&](const LocalStore& store) { note = store.Get({ItemKind::kNote, subject}); });
  return note.value_or("");
}

void Cache::Flush(const Counters& counters) { FlushTiers(counters, /*keep_blobs=*/true); }

void Cache::WaitLonger() {
  if (remote_) remote_->ExtendBudget();
}

void Cache::FlushEarly(bool keep_locally) {
  WaitLonger();  // A build may have any number of these.
  FlushTiers({}, keep_locally);
  for (auto& [key, slot] : slots_) {
    for (Candidate& candidate : slot.candidates) candidate.used = false;
  }
  blobs_.clear();
  local_blobs_.clear();
}

bool Cache::Reserve(uint64_t bytes) {
  if (!local_ || options_.mode == Mode::kReadOnly) return false;
  if (bytes <= local_->lasting_bytes() - reserved_bytes_) {
    reserved_bytes_ += bytes;
    return true;
  }
  if (!std::exchange(warned_of_room_, true)) {
    warn_(rt2::Text(
        "the local cache has no room for all of this build's results; raise --cache_max_size from "
        "{:g}M to one and a half times the size of the OM, or more",
        static_cast<double>(options_.max_bytes) / (1 << 20)));
  }
  return false;
}

void Cache::FlushTiers(const Counters& counters, bool keep_blobs) {
  if (options_.mode == Mode::kReadOnly) return;
  if (remote_ && options_.remote_writable) remote_->Guarded([&] { FlushRemotely(); });
  const bool was_discarded = local_discarded_;
  const auto flush = [&](const LocalStore& store) { FlushLocally(store, counters, keep_blobs); };
  UseLocal(flush);
  if (local_discarded_ && !was_discarded) UseLocal(flush);
}

void Cache::FlushLocally(const LocalStore& store, const Counters& counters, bool keep_blobs) {
  std::vector<Name> used;
  std::vector<Item> items;
  for (const auto& [key, slot] : slots_) {
    Record lacking;
    for (const Candidate& candidate : slot.candidates) {
      if (!candidate.used) continue;
      used.push_back({ItemKind::kRecord, key});
      if (candidate.origin != Origin::kLocal || local_discarded_)
        lacking.push_back(candidate.sealed);
    }
    if (!lacking.empty()) items.push_back({{ItemKind::kRecord, key}, EncodeRecord(lacking)});
  }
  for (const auto& [digest, bytes] : blobs_) {
    used.push_back({ItemKind::kBlob, digest});
    if (keep_blobs && (!local_blobs_.contains(digest) || local_discarded_))
      items.push_back({used.back(), bytes});
  }
  // Notes alone are not worth a transaction: a build of hits writes none.
  if (!items.empty()) {
    items.insert(items.end(), notes_.begin(), notes_.end());
    store.Put(std::move(items), replaced_);
  }
  store.OpenUsage().Note(used, counters);
  FileDigests& files = checker_.files();
  if (files.learned()) store.SaveFileDigests(files.Serialize());
}

// Local hits go too, so that a server that is new, or has evicted them, fills up again. Two
// machines may replace one record at once; the entry that is lost goes up with its next use.
void Cache::FlushRemotely() {
  FetchRecords();
  std::vector<Item> records;
  RemoteStore::Blobs blobs;
  RemoteStore::Blobs perhaps_evicted;
  for (const auto& [key, slot] : slots_) {
    Record lacking;
    for (const Candidate& candidate : slot.candidates) {
      if (!candidate.used || candidate.origin == Origin::kRemote) continue;
      const SealedEntry entry = candidate.sealed.ForSharing(options_.share_weights);
      const bool is_there = candidate.origin == Origin::kLocal && Contains(*slot.remote, entry);
      if (!is_there) lacking.push_back(entry);
      for (const BlobReference& blob : entry.Blobs()) {
        const std::string* bytes = FindBlob(blob);
        if (bytes != nullptr) (is_there ? perhaps_evicted : blobs)[blob.digest] = *bytes;
      }
    }
    if (lacking.empty()) continue;
    records.push_back({{ItemKind::kRecord, key}, EncodeRecord(lacking, *slot.remote, replaced_)});
  }
  remote_->Put(std::move(blobs), perhaps_evicted, std::move(records));
}

}  // namespace cache
