#include "cache/manifest/dependency_checker.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "runtime_rt2/base/text.h"

namespace cache {
namespace {

namespace fs = std::filesystem;
using Kind = Dependency::Kind;
using rt2::Text;

std::string Absent() { return std::string(Dependency::kAbsent); }

int64_t Nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

std::string StatusField(const std::string& path, const std::string& field, bool follow_links) {
  struct stat status = {};
  if ((follow_links ? stat : lstat)(path.c_str(), &status) != 0) return Absent();
  const std::map<std::string_view, uint64_t> fields = {{"type", status.st_mode & S_IFMT},
                                                       {"st_mode", status.st_mode},
                                                       {"st_size", status.st_size},
                                                       {"st_ino", status.st_ino},
                                                       {"st_dev", status.st_dev},
                                                       {"st_nlink", status.st_nlink},
                                                       {"st_uid", status.st_uid},
                                                       {"st_gid", status.st_gid},
                                                       {"st_mtime", Nanoseconds(status.st_mtim)},
                                                       {"st_ctime", Nanoseconds(status.st_ctim)}};
  if (const auto one = fields.find(field); one != fields.end()) return Text("{}", one->second);
  return rt2::Join(fields, " ", [](const auto& each) { return Text("{}", each.second); });
}

std::optional<std::map<std::string, char>> NamesIn(const std::string& folder) {
  std::map<std::string, char> names;
  std::error_code problem;
  std::error_code dangling;
  for (fs::directory_iterator entry(folder, problem); !problem && entry != fs::directory_iterator();
       entry.increment(problem)) {
    names[entry->path().filename()] =
        static_cast<char>('0' + entry->is_regular_file(dangling) +
                          2 * entry->is_directory(dangling) + 4 * entry->is_symlink(dangling));
  }
  return problem ? std::nullopt : std::optional(names);
}

bool CouldProvide(const std::string& file, const std::string& module) {
  const std::string_view suffix = std::string_view(file).substr(module.size());
  return suffix.empty() || suffix == ".py" || suffix == ".pyc" ||
         (suffix.starts_with('.') && suffix.ends_with(".so"));
}

std::string EnvironmentNames() {
  std::vector<std::string> names;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    names.emplace_back(text.substr(0, text.find('=')));
  }
  std::sort(names.begin(), names.end());
  return rt2::Join(names, "", [](const std::string& name) { return name + "="; });
}

std::string Normal(const std::string& path) {
  std::string normal = fs::path(path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

}  // namespace

void DependencyChecker::SetAnchor(const std::string& label, std::string folder) {
  anchors_[label] = std::move(folder);
}

std::optional<std::string> DependencyChecker::PathOf(const Dependency& dependency) const {
  if (dependency.anchor.empty()) return dependency.name;
  const auto folder = anchors_.find(dependency.anchor);
  if (folder == anchors_.end()) return std::nullopt;
  return Normal(folder->second + "/" + dependency.name);
}

std::string DependencyChecker::Probe(const Dependency& dependency) {
  if (dependency.kind == Kind::kEnvironmentNames) return EnvironmentNames();
  if (dependency.kind == Kind::kEnvironment) {
    const char* value = std::getenv(dependency.name.c_str());
    return value == nullptr ? Absent() : Text("={}", value);
  }
  if (dependency.kind == Kind::kTerminal) return Text("{}", isatty(dependency.name[0] - '0'));
  const std::optional<std::string> path = PathOf(dependency);
  if (!path) return "unknown anchor";
  std::string answer = ProbePath(dependency, *path);
  // Above a link, os.path.dirname and ".." lead to different folders.
  if (dependency.name.starts_with("..") && !dependency.anchor.empty()) {
    const std::string other =
        ProbePath(dependency, anchors_[dependency.anchor] + "/" + dependency.name);
    if (other != answer && dependency.kind != Kind::kRealPath) answer += other;
  }
  return answer;
}

std::string DependencyChecker::ProbePath(const Dependency& dependency, const std::string& path) {
  std::error_code problem;
  switch (dependency.kind) {
    case Kind::kContent: {
      const auto [known, is_new] = contents_.try_emplace(path);
      if (is_new) {
        const std::optional<Digest> content = files_.Of(path);
        known->second = content ? content->Hex() : StatusField(path, "type", true);
      }
      return known->second;
    }
    case Kind::kStatus:
    case Kind::kLinkStatus:
      return StatusField(path, dependency.detail, dependency.kind == Kind::kStatus);
    case Kind::kAccess:
      return access(path.c_str(), dependency.detail[0] - '0') == 0 ? "1" : "0";
    case Kind::kLinkTarget: {
      const std::string target = fs::read_symlink(path, problem);
      return problem ? Absent() : "=" + target;
    }
    case Kind::kRealPath:
      return fs::path(Normal(fs::weakly_canonical(path, problem))).lexically_relative(Normal(path));
    case Kind::kListing:
    case Kind::kModules:
      return Listing(dependency, path);
    default:
      return Normal(path);
  }
}

std::string DependencyChecker::Listing(const Dependency& dependency, const std::string& folder) {
  const auto [known, is_new] = listings_.try_emplace(folder);
  if (is_new) known->second = NamesIn(folder);
  // To an import, a missing folder is an empty one.
  if (!known->second) return dependency.kind == Kind::kModules ? "" : Absent();
  std::string answer;
  const std::string start = dependency.kind == Kind::kModules ? dependency.detail : "";
  for (auto entry = known->second->lower_bound(start);
       entry != known->second->end() && entry->first.starts_with(start); ++entry) {
    const auto& [name, type] = *entry;
    if (dependency.kind == Kind::kListing) {
      if (name.ends_with(dependency.detail)) answer += name + type + "/";
    } else if (CouldProvide(name, dependency.detail)) {
      answer += name + "/";
    }
  }
  return answer;
}

std::string DependencyChecker::FirstChange(const Manifest& manifest) {
  for (const Dependency& dependency : manifest) {
    const std::string answer = Probe(dependency);
    if (dependency.Fingerprint(answer) != dependency.seen)
      return DescribeChange(dependency, answer);
  }
  return "";
}

std::string DependencyChecker::DescribeChange(const Dependency& dependency,
                                              const std::string& answer) const {
  const char* change = "changed";
  if (answer == Dependency::kAbsent) change = "is gone";
  if (dependency.seen == dependency.Fingerprint(Dependency::kAbsent)) change = "is new";
  const std::string path = Normal(PathOf(dependency).value_or(dependency.name));
  switch (dependency.kind) {
    case Kind::kEnvironment:
      return Text("the environment variable {} {}", dependency.name, change);
    case Kind::kEnvironmentNames:
      return "the set of environment variables changed";
    case Kind::kTerminal:
      return "it asked whether the console is a terminal";
    case Kind::kListing:
      return Text("the listing of '{}' {}", path, change);
    case Kind::kModules:
      return Text("a module '{}' came or went in '{}'", dependency.detail, path);
    case Kind::kLocation:
      return Text("it used the absolute path of a folder that is now '{}'", path);
    default:
      if (!dependency.detail.starts_with("st_")) return Text("'{}' {}", path, change);
      return Text("the {} of '{}' {}", dependency.detail, path, change);
  }
}

void DependencyChecker::Invalidate() {
  contents_.clear();
  listings_.clear();
}

}  // namespace cache
