#include "compiler/targets/fingerprint.h"

#include <fnmatch.h>

#include <filesystem>
#include <set>
#include <span>

#include "compiler/python/bridge_loader.h"
#include "compiler/targets/places.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

namespace fs = std::filesystem;
using Kind = TargetRead::Kind;
using rt2::Text;

// The files that patterns match, by their paths from one folder. A folder stands for all in it.
class Matches {
 public:
  Matches(fs::path root, const std::vector<std::string>& patterns) : root_(std::move(root)) {
    for (const std::string& pattern : patterns) Match("", rt2::Split(pattern, '/'));
  }
  const std::set<fs::path>& files() const { return files_; }

 private:
  std::set<std::string> NamesIn(const fs::path& folder) const {
    std::set<std::string> names;
    std::error_code unreadable;
    for (const fs::path& path : fs::directory_iterator(root_ / folder, unreadable))
      names.insert(path.filename());
    names.erase("__pycache__");
    return names;
  }

  void Match(const fs::path& path, std::span<const std::string> steps) {
    if (steps.empty()) return AddTree(path);
    if (steps[0].find_first_of("*?[") == std::string::npos)
      return Match(path / steps[0], steps.subspan(1));
    for (const std::string& name : NamesIn(path)) {
      if (fnmatch(steps[0].c_str(), name.c_str(), FNM_PERIOD) == 0)
        Match(path / name, steps.subspan(1));
    }
  }

  void AddTree(const fs::path& path) {
    std::error_code absent;
    if (fs::is_regular_file(root_ / path, absent)) files_.insert(path);
    // Links may lead in a circle.
    if (!fs::is_directory(root_ / path, absent) ||
        !walked_.insert(fs::canonical(root_ / path, absent)).second) {
      return;
    }
    for (const std::string& name : NamesIn(path)) {
      if (!name.starts_with('.')) AddTree(path / name);
    }
  }

  fs::path root_;
  std::set<fs::path> files_;
  std::set<fs::path> walked_;
};

std::string Subject(const TargetRead& read) {
  switch (read.kind) {
    case Kind::kOption:
      return Text("the target option {}", read.name);
    case Kind::kVariable:
      return Text("the environment variable {}", read.name);
    case Kind::kPackage:
      return Text("the package '{}'", read.name);
    default:
      return Text("the vendor's tool '{}'", read.name);
  }
}

}  // namespace

const std::string& Fingerprints::OfTool(const std::string& path,
                                        const std::vector<std::string>& patterns) {
  auto known = tools_.find({path, patterns});
  if (known == tools_.end())
    known = tools_.emplace(std::pair(path, patterns), Hash(path, patterns)).first;
  return known->second;
}

std::string Fingerprints::Hash(const std::string& path, const std::vector<std::string>& patterns) {
  std::error_code absent;
  fs::path root = fs::canonical(path, absent);
  if (absent) return "";
  cache::Hasher hasher;
  const auto add = [&](const fs::path& file) {
    rt2::ThrowIfInterrupted();
    hasher.Add(files_.Of(file).value_or(cache::Digest()));
  };
  const bool is_folder = fs::is_directory(root, absent);
  if (!is_folder) {
    add(root);
    root = root.parent_path();
  }
  const Matches matches(root,
                        is_folder && patterns.empty() ? std::vector<std::string>{"*"} : patterns);
  for (const fs::path& file : matches.files()) {
    hasher.Add(file.native());
    add(root / file);
  }
  return hasher.Finish().Hex();
}

cache::Digest Fingerprints::OfSource(const std::string& target_path) {
  return cache::Hasher()
      .Add(OfTool(PackageFolder() + "/targets", {"*.py"}))
      .Add(OfTool(target_path, {}))
      .Finish();
}

// The value of an option or a variable, or the path of a tool.
std::string Fingerprints::Locate(const TargetRead& read) const {
  switch (read.kind) {
    case Kind::kOption:
    case Kind::kOptionPath:
      return options_.contains(read.name) ? options_.at(read.name) : "";
    case Kind::kVariable:
    case Kind::kVariablePath:
      return rt2::Environment(read.name.c_str());
    case Kind::kPackage:
      return FindPackage(read.name);
    case Kind::kProgram:
      return FindVendorProgram(read.name);
    default:
      return read.name;
  }
}

std::string Fingerprints::Probe(const TargetRead& read) {
  if (read.kind == Kind::kPinned) {
    const std::string folders = rt2::Join(ModuleFolders());
    return cache::Hasher().Add(folders).Add(OfTool(read.name, read.files)).Finish().Hex();
  }
  if (read.is_tool()) return OfTool(Locate(read), read.files);
  return cache::Hasher().Add(read.name).Add(Locate(read)).Finish().Hex();
}

void Fingerprints::Record(TargetRead& read, const std::string& path) {
  // Only Python can follow a .pth file or an import hook, so what it found that way is pinned.
  std::error_code absent;
  if (!path.empty() && !fs::equivalent(Locate(read), path, absent))
    read = {Kind::kPinned, path, read.files};
  read.seen = read.is_tool() && path.empty() ? "" : Probe(read);
}

std::string Fingerprints::FirstChange(const std::vector<TargetRead>& reads, bool needs_tools) {
  for (const TargetRead& read : reads) {
    const std::string seen = Probe(read);
    if (seen == read.seen) continue;
    // A path that the user gave must lead somewhere.
    const bool was_named = (read.kind == Kind::kOptionPath || read.kind == Kind::kVariablePath) &&
                           !Locate(read).empty();
    if (seen.empty() && !needs_tools && !was_named) continue;
    return Text("{} {}", Subject(read), seen.empty() ? "is gone" : "changed");
  }
  return "";
}

cache::Digest DigestOf(const std::vector<TargetRead>& reads) {
  cache::Hasher hasher;
  for (const TargetRead& read : reads) {
    if (!read.seen.empty()) hasher.Add(read.seen);
  }
  return hasher.Finish();
}

}  // namespace ge
