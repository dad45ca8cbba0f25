#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace rt2 {

// For a string that is about to be filled. Huge pages spare a large one most of its page faults.
inline void ClearWithRoom(std::string& text, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20U;
  text.clear();
  if (bytes <= text.capacity()) return;
  text.reserve(bytes);
  const size_t skipped = -reinterpret_cast<uintptr_t>(text.data()) % kHugePage;
  if (bytes >= skipped + kHugePage)
    madvise(text.data() + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace rt2
