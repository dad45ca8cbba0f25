#include "cache/large_results.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/base/large_strings.h"

namespace cache {
namespace {

constexpr size_t kMinPieceBytes = size_t{256} << 10;
constexpr size_t kMaxPieceBytes = size_t{4} << 20;
constexpr size_t kPiecesAtOnce = 32;  // In memory, and in one round of requests.

// The details of a result's own entry, before its conditions. Its payload is the result if that is
// small, and otherwise the keys of its pieces.
struct Whole {
  uint64_t bytes;
  double seconds;

  bool has_pieces() const { return bytes > kMinPieceBytes; }
};

// It ends where the bytes themselves say, so that the cuts move with them if something is inserted.
// One place in 2^19 qualifies.
std::string_view FirstPiece(std::string_view bytes) {
  constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
  bytes = bytes.substr(0, kMaxPieceBytes);
  for (size_t end = kMinPieceBytes + 1; end < bytes.size(); ++end) {
    uint64_t last = 0;
    std::memcpy(&last, &bytes[end - sizeof(last)], sizeof(last));
    if ((last * kMixer) >> 45U == 1) return bytes.substr(0, end);
  }
  return bytes;
}

Entry EntryOf(const Digest& key, Answer answer, bool holds_weights) {
  Entry entry = {.holds_weights = holds_weights};
  entry.answers[key] = std::move(answer);
  return entry;
}

}  // namespace

LargeResults::Found LargeResults::Find(const Digest& key,
                                       const Cache::Validator& check_conditions) {
  constexpr const char* kMalformed = "an entry is malformed";
  cache_.WaitLonger();
  Lookup lookup = cache_.Find(key, key, [&](const std::string& details) {
    return details.size() >= sizeof(Whole) ? check_conditions(details.substr(sizeof(Whole)))
                                           : kMalformed;
  });
  if (lookup.manifest == nullptr) return {.why_not = std::move(lookup.why_not)};
  Whole whole = {};
  std::memcpy(&whole, lookup.answer.details.data(), sizeof(whole));
  if (!whole.has_pieces()) return {std::move(lookup.answer.payload), whole.seconds};

  const std::string_view list = lookup.answer.payload;
  std::vector<Digest> keys;
  for (size_t at = 0; at + Digest::kSize <= list.size(); at += Digest::kSize)
    keys.push_back(Digest::FromBytes(list.substr(at, Digest::kSize)));
  std::string bytes;
  // An entry may claim any size.
  rt2::ClearWithRoom(bytes, std::min(whole.bytes, uint64_t{2} << 30));
  for (size_t i = 0; i < keys.size() && bytes.size() < whole.bytes; i += kPiecesAtOnce) {
    if (!AppendPieces(std::span(keys).subspan(i, std::min(kPiecesAtOnce, keys.size() - i)), bytes))
      return {.why_not = "a piece of its result has been evicted"};
  }
  if (bytes.size() != whole.bytes) return {.why_not = kMalformed};
  return {std::move(bytes), whole.seconds};
}

bool LargeResults::AppendPieces(std::span<const Digest> keys, std::string& bytes) {
  rt2::ThrowIfInterrupted();
  std::vector<Digest> unmet(keys.begin(), keys.end());
  std::erase_if(unmet, [&](const Digest& key) { return met_.contains(key); });
  cache_.Prefetch(unmet);
  uint64_t new_bytes = 0;
  for (const Digest& key : keys) {
    const Lookup piece = cache_.Find(key, key);
    if (piece.manifest == nullptr) return false;
    bytes += piece.answer.payload;
    if (met_.insert(key).second) new_bytes += piece.answer.payload.size();
  }
  Flush(new_bytes);
  return true;
}

std::string LargeResults::StorePieces(std::string_view bytes, bool holds_weights) {
  std::string keys;
  while (!bytes.empty()) {
    rt2::ThrowIfInterrupted();
    uint64_t new_bytes = 0;
    for (size_t count = 0; count < kPiecesAtOnce && !bytes.empty();) {
      const std::string_view piece = FirstPiece(bytes);
      bytes.remove_prefix(piece.size());
      const Digest key = Hasher().Add("piece").Add(Sha256(piece)).Finish();
      keys += key.view();
      if (!met_.insert(key).second) continue;
      cache_.Store(key, EntryOf(key, {.payload = std::string(piece)}, holds_weights));
      new_bytes += piece.size();
      ++count;
    }
    Flush(new_bytes);
  }
  return keys;
}

void LargeResults::Store(const Digest& key, std::string_view bytes, std::string_view conditions,
                         double seconds, bool holds_weights) {
  if (cache_.options().mode == Mode::kReadOnly) return;
  const Whole whole = {bytes.size(), seconds};
  // The pieces go first, so that no reader finds the result without them.
  Answer answer = {{reinterpret_cast<const char*>(&whole), sizeof(whole)},
                   whole.has_pieces() ? StorePieces(bytes, holds_weights) : std::string(bytes)};
  answer.details += conditions;
  cache_.Store(key, EntryOf(key, std::move(answer), holds_weights));
  Flush(0);
}

}  // namespace cache
