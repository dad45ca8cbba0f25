// The limits that a container sets, through cgroups of version 1 or 2. `root` holds proc and sys.
#pragma once

#include <cstdint>
#include <string>

namespace rt2 {

// A part of a CPU counts as a whole one.
int64_t CpusWithinQuota(int64_t cpus, const std::string& root = "");
uint64_t BytesWithinLimit(uint64_t bytes, const std::string& root = "");
// The memory and swap that could still be allocated. Cached files count as free.
uint64_t FreeBytes(const std::string& root = "");

}  // namespace rt2
