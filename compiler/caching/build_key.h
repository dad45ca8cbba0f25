// What keys are made of. No absolute path, time or host name is among it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cache/cache.h"
#include "compiler/python/messages.h"

namespace ge {

const char* SourceDigest();  // Of the compiler's own source; the build generates it.

inline constexpr const char* kWorkingFolder = "cwd";  // An anchor's label.

// The compiler, the Python and the plug-ins of one build, known from files alone.
class BuildKey {
 public:
  // `python_path` is PYTHONPATH. Also gives the dependency checker the anchors that manifests name
  // paths from.
  BuildKey(const std::vector<Plugin>& plugins, const std::string& python_path,
           cache::DependencyChecker& checker);

  const cache::Digest& digest() const { return key_; }
  const std::vector<Anchor>& anchors() const { return anchors_; }
  // A result that spells out where a plug-in lies holds only while it lies there.
  void PinFoldersIn(std::string_view result, cache::Manifest& manifest) const;

  // A key says only that it is new. These notes say which of its parts differs from the last build
  // with that plug-in on this machine.
  std::string WhatChanged(cache::Cache& cache) const;
  void SaveNotes(cache::Cache& cache) const;

 private:
  std::vector<Anchor> anchors_;
  cache::Digest compiler_;
  cache::Digest python_;
  std::vector<std::pair<std::string, cache::Digest>> plugins_;  // With their paths.
  cache::Digest key_;
};

}  // namespace ge
