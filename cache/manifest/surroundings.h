#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/manifest/file_digests.h"
#include "cache/manifest/manifest.h"

namespace cache {

// This machine as a manifest sees it. It answers without Python what the tracker saw with it.
class Surroundings {
 public:
  explicit Surroundings(FileDigests files = FileDigests()) : files_(std::move(files)) {}

  void SetAnchor(const std::string& label, std::string folder);
  void SetSetting(const std::string& name, std::string value);
  const std::map<std::string, std::string>& anchors() const { return anchors_; }
  FileDigests& files() { return files_; }

  std::string Answer(const Dependency& question);
  // Why the manifest does not hold, as in "'helper.py' changed"; empty if it does.
  std::string FirstChange(const Manifest& manifest);
  std::optional<std::string> PathOf(const Dependency& dependency) const;

  // Looks at everything anew from now on, after something that may have changed it.
  void Forget();
  int generation() const { return generation_; }  // Counts the calls to Forget.

 private:
  std::string AnswerAboutPath(const Dependency& question, const std::string& path);
  std::string Listing(const Dependency& question, const std::string& folder);
  std::string DescribeChange(const Dependency& dependency, const std::string& answer) const;

  FileDigests files_;
  std::map<std::string, std::string> anchors_;
  std::map<std::string, std::string> settings_;
  std::map<std::string, std::string> contents_;
  std::map<std::string, std::optional<std::vector<std::string>>> listings_;
  int generation_ = 0;
};

}  // namespace cache
