// A record holds the entries of one key, newest first: one for each state of what was read.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "cache/entry/entry.h"

namespace cache {

using Record = std::vector<SealedEntry>;

// What a reader accepts. Writers stay well below it.
inline constexpr size_t kMaxRecordBytes = size_t{32} << 20;

// Throws unless every entry is whole and belongs to the key.
Record DecodeRecord(const Digest& key, const std::string& bytes);

// The entries of `newer` and then of `older`, each once, less the oldest if there are too many.
// The `replaced` ones of `older` are left out.
std::string EncodeRecord(const Record& newer, const Record& older = {},
                         const std::set<Digest>& replaced = {});

bool Contains(const Record& record, const SealedEntry& entry);

}  // namespace cache
