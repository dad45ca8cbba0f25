#include "cache/large_results.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime_rt2/base/interruption.h"

namespace cache {
namespace {

constexpr uint64_t kPieceBytes = uint64_t{16} << 20;
constexpr uint64_t kLargestResult = uint64_t{64} << 30;

// The details of the first piece.
struct Whole {
  uint64_t bytes;
  double seconds;
  Checksum checksum;

  uint64_t pieces() const { return std::max<uint64_t>(1, (bytes + kPieceBytes - 1) / kPieceBytes); }
  // With the checksum, since two machines may store different results under one key.
  Digest KeyOf(const Digest& key, uint64_t piece) const {
    if (piece == 0) return key;
    return Hasher().Add(key).Add({checksum.data(), checksum.size()}).Add(piece).Finish();
  }
};

}  // namespace

void LargeResults::NoteHeld(uint64_t bytes, bool keep_locally) {
  held_bytes_ += bytes;
  if (keep_locally && held_bytes_ < kPieceBytes) return;
  cache_.FlushEarly(keep_locally);
  held_bytes_ = 0;
}

LargeResults::Found LargeResults::Find(const Digest& key) {
  Whole whole = {};
  Lookup first = cache_.Find(key, key, [&](const std::string& details) {
    if (details.size() == sizeof(whole)) std::memcpy(&whole, details.data(), sizeof(whole));
    return details.size() == sizeof(whole) && whole.bytes <= kLargestResult
               ? ""
               : "an entry is malformed";
  });
  if (first.manifest == nullptr) return {.why_not = std::move(first.why_not)};
  for (uint64_t i = 1; i < whole.pieces(); ++i) cache_.Expect(whole.KeyOf(key, i));

  const bool keep_locally = cache_.Reserve(whole.bytes);
  std::string bytes = std::move(first.answer.payload);
  NoteHeld(bytes.size(), keep_locally);
  for (uint64_t i = 1; i < whole.pieces(); ++i) {
    rt2::ThrowIfInterrupted();
    const Lookup next = cache_.Find(whole.KeyOf(key, i), key);
    if (next.manifest == nullptr) return {.why_not = "a piece of its result has been evicted"};
    bytes.reserve(std::min(whole.bytes, 256 * kPieceBytes));  // An entry may claim any size.
    bytes += next.answer.payload;
    NoteHeld(next.answer.payload.size(), keep_locally);
  }
  if (ChecksumOf(bytes) != whole.checksum) return {.why_not = "an entry is malformed"};
  return {std::move(bytes), whole.seconds};
}

void LargeResults::Store(const Digest& key, std::string_view bytes, double seconds,
                         bool holds_weights) {
  if (cache_.options().mode == Mode::kReadOnly) return;
  const Whole whole = {bytes.size(), seconds, ChecksumOf(bytes)};
  const bool keep_locally = cache_.Reserve(bytes.size());
  for (uint64_t i = 1; i < whole.pieces(); ++i) cache_.Expect(whole.KeyOf(key, i));
  // The first goes last, so that no reader finds it without the others.
  for (uint64_t i = whole.pieces(); i-- > 0;) {
    Entry entry = {.holds_weights = holds_weights};
    Answer& answer = entry.answers[key];
    if (i == 0) answer.details.assign(reinterpret_cast<const char*>(&whole), sizeof(whole));
    answer.payload = bytes.substr(i * kPieceBytes, kPieceBytes);
    cache_.Store(whole.KeyOf(key, i), entry);
    cache_.FlushEarly(keep_locally);
  }
  held_bytes_ = 0;
}

}  // namespace cache
