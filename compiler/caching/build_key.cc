#include "compiler/caching/build_key.h"

#include <cstring>
#include <filesystem>
#include <map>

#include "compiler/python/installation.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

namespace fs = std::filesystem;
using cache::Digest;
using cache::Hasher;
using rt2::Text;
using Kind = Anchor::Kind;

std::string NormalFolder(const fs::path& folder) {
  const fs::path normal = fs::absolute(folder / "").lexically_normal();
  return normal.parent_path();
}

std::string ContentOf(const fs::path& path, cache::DependencyChecker& checker) {
  return checker.Probe({.kind = cache::Dependency::Kind::kContent, .name = path});
}

// Manifests say what the folders hold, so the key needs only how many there are.
Digest AnchorPython(std::vector<Anchor>& anchors, const std::string& python_path,
                    cache::DependencyChecker& checker) {
  const PythonIdentity python = IdentifyPython();
  // Site folders come first, as one of them may lie in the standard library's.
  for (const std::string& folder : python.site_folders) {
    anchors.push_back({Kind::kSite, Text("site{}", anchors.size()), NormalFolder(folder)});
  }
  anchors.push_back(
      {Kind::kInstallation, "stdlib", Text("{}/lib/python{}", python.prefix, python.version)});
  if (!python_path.empty()) {
    for (const std::string& entry : rt2::Split(python_path, ':')) {
      anchors.push_back({Kind::kPythonPath, Text("pythonpath{}", anchors.size()),
                         NormalFolder(entry.empty() ? "." : entry)});
    }
  }
  return Hasher()
      .Add(ContentOf(python.binary, checker))
      .Add(python.version)
      .Add(python.site_folders.size())
      .Add(anchors.size())
      .Finish();
}

Digest NoteName(const std::string& path) { return Hasher().Add("plug-in").Add(path).Finish(); }

}  // namespace

BuildKey::BuildKey(const std::vector<Plugin>& plugins, const std::string& python_path,
                   cache::DependencyChecker& checker)
    : compiler_(cache::Sha256(SourceDigest())),
      python_(AnchorPython(anchors_, python_path, checker)) {
  std::error_code removed;
  anchors_.push_back({Kind::kWorkingFolder, kWorkingFolder, fs::current_path(removed)});
  std::map<std::string, std::string> labels;  // By folder.
  Hasher key;
  key.Add(compiler_).Add(python_);
  for (const Plugin& plugin : plugins) {
    const fs::path path = plugin.path;
    const auto [place, is_new] =
        labels.try_emplace(NormalFolder(path.parent_path()), Text("plugin{}", labels.size()));
    if (is_new) anchors_.push_back({Kind::kPlugin, place->second, place->first});
    const fs::path source = fs::is_directory(path) ? path / "__init__.py" : path;
    const Digest digest = Hasher()
                              .Add(static_cast<uint64_t>(plugin.kind))
                              .Add(place->second)
                              .Add(path.filename().string())
                              .Add(ContentOf(source, checker))
                              .Finish();
    plugins_.emplace_back(plugin.path, digest);
    key.Add(digest);
  }
  key_ = key.Finish();
  for (const Anchor& anchor : anchors_) checker.SetAnchor(anchor.label, anchor.folder);
}

void BuildKey::PinFoldersIn(std::string_view result, cache::Manifest& manifest) const {
  for (const auto& [kind, label, folder] : anchors_) {
    if (folder.size() < 2 ||
        memmem(result.data(), result.size(), folder.data(), folder.size()) == nullptr) {
      continue;
    }
    cache::Dependency location{cache::Dependency::Kind::kLocation, label};
    location.seen = location.Fingerprint(folder);
    manifest.insert(std::move(location));
  }
}

std::string BuildKey::WhatChanged(cache::Cache& cache) const {
  for (const auto& [path, digest] : plugins_) {
    const std::string note = cache.GetNote(NoteName(path));
    if (note.size() != 3 * Digest::kSize) continue;
    if (!note.starts_with(compiler_.view())) return "the compiler changed";
    if (!note.substr(Digest::kSize).starts_with(python_.view())) {
      return "Python or its search path changed";
    }
    if (!note.ends_with(digest.view())) return Text("'{}' changed", path);
  }
  return "these plug-ins are new to the cache";
}

void BuildKey::SaveNotes(cache::Cache& cache) const {
  for (const auto& [path, digest] : plugins_) {
    cache.PutNote(NoteName(path),
                  std::string(compiler_.view()).append(python_.view()).append(digest.view()));
  }
}

}  // namespace ge
