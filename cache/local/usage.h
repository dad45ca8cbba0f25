#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cache/base/item.h"
#include "cache/base/system.h"

namespace cache {

struct Counters {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t saved_microseconds = 0;
};

// When each item was last used, and the totals of all builds. They are kept beside the database so
// that a hit needs no transaction. Nothing depends on their being right, so errors are passed over.
class Usage {
 public:
  Usage(const std::string& path, bool writable, unsigned file_mode);

  void Note(std::span<const Name> used, const Counters& counters) const;
  uint64_t LastUse(const Name& name) const;
  Counters Total() const;

 private:
  Descriptor file_;
};

}  // namespace cache
