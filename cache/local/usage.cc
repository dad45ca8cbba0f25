#include "cache/local/usage.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

namespace cache {
namespace {

// The tally comes first, then 65,536 times. Names that share a slot only look newer than they are.
uint64_t SlotOf(const Name& name) {
  uint16_t slot = 0;
  std::memcpy(&slot, name.digest.bytes.data(), sizeof(slot));
  return sizeof(Tally) + slot * sizeof(uint64_t);
}

}  // namespace

Usage::Usage(const std::string& path, bool writable, unsigned file_mode)
    : file_(path, O_NOFOLLOW | (writable ? O_RDWR | O_CREAT : O_RDONLY), file_mode) {
  if (writable && file_) fchmod(file_.number(), file_mode);  // Whatever the umask.
}

template <class T>
T Usage::ReadAt(uint64_t offset) const {
  T value{};
  const ssize_t count = pread(file_.number(), &value, sizeof(value), static_cast<off_t>(offset));
  return count == sizeof(value) ? value : T{};
}

template <class T>
bool Usage::WriteAt(uint64_t offset, const T& value) const {
  return pwrite(file_.number(), &value, sizeof(value), static_cast<off_t>(offset)) == sizeof(value);
}

void Usage::Touch(std::span<const Name> names) const {
  const uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
  for (const Name& name : names) WriteAt(SlotOf(name), now);
}

uint64_t Usage::LastUse(const Name& name) const { return ReadAt<uint64_t>(SlotOf(name)); }

void Usage::Add(const Tally& tally) const {
  if (!file_.Lock(LOCK_EX, 100)) return;
  const Tally total = Total();
  WriteAt(0, Tally{total.hits + tally.hits, total.misses + tally.misses,
                   total.saved_microseconds + tally.saved_microseconds});
}

Tally Usage::Total() const { return ReadAt<Tally>(0); }

}  // namespace cache
