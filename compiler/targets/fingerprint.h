// What a target's answers depend on, besides the model: its source, and the options, variables and
// tools that it asked its Setup for (python/ge/targets/_setup.py) or was seen to use
// (_watching.py). No path or time is part of it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cache/manifest/file_digests.h"

namespace ge {

struct TargetRead {
  // As Kind in _setup.py.
  enum class Kind : uint8_t {
    kOption,
    kVariable,
    // The rest lead to a tool.
    kOptionPath,
    kVariablePath,
    kPackage,
    kProgram,
    kPath,
    kPinned,  // A path to which only Python could find the way. It holds for that Python alone.
  };

  bool is_tool() const { return kind >= Kind::kOptionPath; }

  Kind kind;
  std::string name;
  std::vector<std::string> files;  // Patterns, from the tool's folder.
  std::string seen;                // A digest; empty if there was no such tool.
};

class Fingerprints {
 public:
  Fingerprints(const std::map<std::string, std::string>& options, cache::FileDigests& files)
      : options_(options), files_(files) {}

  cache::Digest OfSource(const std::string& target_path);

  // Fills in what a worker saw, which found the tool at `path` or, if that is empty, nowhere.
  void Record(TargetRead& read, const std::string& path);
  // Says how this machine differs; empty if it does not. A tool that is not installed at all
  // counts only if `needs_tools`.
  std::string FirstChange(const std::vector<TargetRead>& reads, bool needs_tools);

 private:
  std::string Locate(const TargetRead& read) const;
  std::string Probe(const TargetRead& read);
  const std::string& OfTool(const std::string& path, const std::vector<std::string>& patterns);
  std::string Hash(const std::string& path, const std::vector<std::string>& patterns);

  const std::map<std::string, std::string>& options_;
  cache::FileDigests& files_;
  // Every job lists the same packages.
  std::map<std::pair<std::string, std::vector<std::string>>, std::string> tools_;
};

// It does not tell how the tools were found.
cache::Digest DigestOf(const std::vector<TargetRead>& reads);

}  // namespace ge
