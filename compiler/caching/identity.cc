#include "compiler/caching/identity.h"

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

std::string NormalFolder(const fs::path& folder) {
  const fs::path normal = fs::absolute(folder / "").lexically_normal();
  return normal.parent_path();
}

std::string ContentOf(const fs::path& path, cache::Surroundings& surroundings) {
  return surroundings.Answer({.kind = cache::Dependency::Kind::kContent, .name = path});
}

// Manifests say what the folders hold, so the key needs only how many there are.
Digest AnchorPython(cache::Surroundings& surroundings) {
  const PythonIdentity python = IdentifyPython();
  surroundings.SetAnchor("prefix", python.prefix);
  surroundings.SetAnchor("stdlib", Text("{}/lib/python{}", python.prefix, python.version));
  for (size_t i = 0; i < python.site_folders.size(); ++i) {
    surroundings.SetAnchor(Text("site{}", i), NormalFolder(python.site_folders[i]));
  }
  const std::string search_path = rt2::Environment("PYTHONPATH");
  size_t entries = 0;
  if (!search_path.empty()) {
    for (const std::string& entry : rt2::Split(search_path, ':')) {
      surroundings.SetAnchor(Text("pythonpath{}", entries++),
                             NormalFolder(entry.empty() ? "." : entry));
    }
  }
  return Hasher()
      .Add(ContentOf(python.binary, surroundings))
      .Add(python.version)
      .Add(python.site_folders.size())
      .Add(entries)
      .Finish();
}

Digest NoteName(const std::string& path) { return Hasher().Add("plug-in").Add(path).Finish(); }

}  // namespace

Identity::Identity(const std::vector<Plugin>& plugins, cache::Surroundings& surroundings)
    : compiler_(cache::Sha256(SourceDigest())),
      python_(AnchorPython(surroundings)),
      tools_(Hasher().Add(compiler_).Add(python_).Finish()) {
  std::error_code removed;
  surroundings.SetAnchor("cwd", fs::current_path(removed));
  std::map<std::string, std::string> anchors;  // By folder.
  Hasher everything;
  everything.Add(tools_);
  for (const Plugin& plugin : plugins) {
    const fs::path path = plugin.path;
    const std::string folder = NormalFolder(path.parent_path());
    const std::string& anchor =
        anchors.try_emplace(folder, Text("plugin{}", anchors.size())).first->second;
    surroundings.SetAnchor(anchor, folder);
    const fs::path source = fs::is_directory(path) ? path / "__init__.py" : path;
    const Digest digest = Hasher()
                              .Add(static_cast<uint64_t>(plugin.kind))
                              .Add(anchor)
                              .Add(path.filename().string())
                              .Add(ContentOf(source, surroundings))
                              .Finish();
    plugins_.push_back({plugin.path, anchor, digest});
    everything.Add(digest);
  }
  everything_ = everything.Finish();
}

std::string Identity::WhatChanged(size_t index, cache::Cache& cache) const {
  const PluginIdentity& plugin = plugins_[index];
  const std::string note = cache.Recall(NoteName(plugin.path));
  if (note.size() != 3 * Digest::kSize) return "";
  if (!note.starts_with(compiler_.view())) return "the compiler changed";
  if (!note.substr(Digest::kSize).starts_with(python_.view())) {
    return "Python or its search path changed";
  }
  return note.ends_with(plugin.digest.view()) ? "" : Text("'{}' changed", plugin.path);
}

void Identity::LeaveNotes(cache::Cache& cache) const {
  for (const PluginIdentity& plugin : plugins_) {
    cache.Remember(
        NoteName(plugin.path),
        std::string(compiler_.view()).append(python_.view()).append(plugin.digest.view()));
  }
}

}  // namespace ge
