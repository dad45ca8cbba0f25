#include "cache/local/usage.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

namespace cache {
namespace {

// The counters come first, then 65,536 times. Names that share a slot only look newer than they
// are.
off_t SlotOf(const Name& name) {
  uint16_t slot = 0;
  std::memcpy(&slot, name.digest.bytes.data(), sizeof(slot));
  return static_cast<off_t>(sizeof(Counters) + slot * sizeof(uint64_t));
}

template <class T>
T ReadAt(const Descriptor& file, off_t offset) {
  T value{};
  return pread(file.number(), &value, sizeof(value), offset) == sizeof(value) ? value : T{};
}

template <class T>
bool WriteAt(const Descriptor& file, off_t offset, const T& value) {
  return pwrite(file.number(), &value, sizeof(value), offset) == sizeof(value);
}

}  // namespace

Usage::Usage(const std::string& path, bool writable, unsigned file_mode)
    : file_(path, O_NOFOLLOW | (writable ? O_RDWR | O_CREAT : O_RDONLY), file_mode) {
  if (writable && file_) fchmod(file_.number(), file_mode);  // Whatever the umask.
}

void Usage::Note(std::span<const Name> used, const Counters& counters) const {
  const uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
  for (const Name& name : used) WriteAt(file_, SlotOf(name), now);
  if (!file_.Lock(LOCK_EX, 100)) return;
  const Counters total = Total();
  WriteAt(file_, 0,
          Counters{total.hits + counters.hits, total.misses + counters.misses,
                   total.saved_microseconds + counters.saved_microseconds});
}

uint64_t Usage::LastUse(const Name& name) const { return ReadAt<uint64_t>(file_, SlotOf(name)); }

Counters Usage::Total() const { return ReadAt<Counters>(file_, 0); }

}  // namespace cache
