#pragma once

#include <map>
#include <optional>
#include <string>

#include "cache/manifest/file_digests.h"
#include "cache/manifest/manifest.h"

namespace cache {

// Probes the files and variables that a manifest names: for the tracker as it records them, and for
// a later build that must know whether they have changed.
class DependencyChecker {
 public:
  explicit DependencyChecker(FileDigests files = FileDigests()) : files_(std::move(files)) {}

  void SetAnchor(const std::string& label, std::string folder);
  FileDigests& files() { return files_; }

  std::string Probe(const Dependency& dependency);
  // Says why the manifest does not hold, as in "'helper.py' changed"; empty if it does.
  std::string FirstChange(const Manifest& manifest);

  // Drops what has been probed, after something that may have changed it.
  void Invalidate();

 private:
  // Each name, with its type.
  using Names = std::map<std::string, char>;

  std::optional<std::string> PathOf(const Dependency& dependency) const;
  std::string ProbePath(const Dependency& dependency, const std::string& path);
  std::string Listing(const Dependency& dependency, const std::string& folder);
  std::string DescribeChange(const Dependency& dependency, const std::string& answer) const;

  FileDigests files_;
  std::map<std::string, std::string> anchors_;
  std::map<std::string, std::string> contents_;
  std::map<std::string, std::optional<Names>> listings_;
};

}  // namespace cache
