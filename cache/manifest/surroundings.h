#pragma once

#include <map>
#include <optional>
#include <string>

#include "cache/manifest/file_digests.h"
#include "cache/manifest/manifest.h"

namespace cache {

// This machine as a manifest sees it. It answers the tracker's questions, and a later build's.
class Surroundings {
 public:
  explicit Surroundings(FileDigests files = FileDigests()) : files_(std::move(files)) {}

  void SetAnchor(const std::string& label, std::string folder);
  FileDigests& files() { return files_; }

  std::string Answer(const Dependency& question);
  // Why the manifest does not hold, as in "'helper.py' changed"; empty if it does.
  std::string FirstChange(const Manifest& manifest);

  // Looks at everything anew from now on, after something that may have changed it.
  void Forget();

 private:
  // Each name, with its type.
  using Names = std::map<std::string, char>;

  std::optional<std::string> PathOf(const Dependency& dependency) const;
  std::string AnswerAboutPath(const Dependency& question, const std::string& path);
  std::string Listing(const Dependency& question, const std::string& folder);
  std::string DescribeChange(const Dependency& dependency, const std::string& answer) const;

  FileDigests files_;
  std::map<std::string, std::string> anchors_;
  std::map<std::string, std::string> contents_;
  std::map<std::string, std::optional<Names>> listings_;
};

}  // namespace cache
