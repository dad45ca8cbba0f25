// The local store as one file, to carry to machines that share no server.
#pragma once

#include <cstddef>
#include <string>

#include "cache/options.h"

namespace cache {

struct BundleCounts {
  size_t entries = 0;
  // An export leaves out the entries that hold weights, and an import those no trusted key signed.
  size_t left_out = 0;
};

// It replaces only an earlier bundle, and never with an empty one.
BundleCounts ExportBundle(const Options& options, const std::string& path);

// Adds to what is there. If the file is damaged it throws, and adds nothing.
BundleCounts ImportBundle(const Options& options, const std::string& path);

}  // namespace cache
