#include "runtime_rt2/base/file_roles.h"

#include <sys/stat.h>

#include <system_error>

#include "runtime_rt2/base/error.h"

namespace rt2 {
namespace {

namespace fs = std::filesystem;

fs::path Absolute(const std::string& path) {
  std::error_code no_working_folder;
  return fs::absolute(path, no_working_folder);
}

// Writing creates missing folders, after which "new/../link" is the link. So each step is resolved
// before the next is taken.
fs::path Resolved(const std::string& path) {
  std::error_code problem;
  fs::path resolved;
  for (const fs::path& step : Absolute(path)) {
    const fs::path real = fs::canonical(resolved / step, problem);
    resolved = problem ? (resolved / step).lexically_normal() : real;
  }
  return resolved;
}

}  // namespace

std::optional<FileRoles::Identity> FileRoles::Identify(const std::string& path) {
  if (path.empty()) return std::nullopt;
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) {
    const fs::path resolved = Resolved(path);
    if (stat(resolved.c_str(), &status) != 0) return Identity(0, 0, resolved);
  }
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return Identity(status.st_dev, status.st_ino, "");
}

void FileRoles::Refuse(const Use& output, const Use& other) {
  clashed_ = true;
  throw Error(Code::kInvalidArgument,
              "{} ('{}') is the same file as {} ('{}'), and would replace it; give one of them "
              "another name",
              output.role, output.path, other.role, other.path);
}

void FileRoles::Reads(const std::string& role, const std::string& path) {
  const std::optional<Identity> identity = Identify(path);
  if (!identity) return;
  const Use input = {role, path, Absolute(path)};
  if (outputs_.contains(*identity)) Refuse(outputs_.at(*identity), input);
  inputs_.emplace(*identity, input);
}

void FileRoles::Writes(const std::string& role, const std::string& path) {
  const std::optional<Identity> identity = Identify(path);
  if (!identity) return;
  const Use output = {role, path, Absolute(path)};
  if (inputs_.contains(*identity)) Refuse(output, inputs_.at(*identity));
  const Use& first = outputs_.emplace(*identity, output).first->second;
  if (first.role != role) Refuse(output, first);
}

FileRoles FileRoles::Renewed() const {
  FileRoles now;
  for (const auto uses : {&FileRoles::inputs_, &FileRoles::outputs_}) {
    for (const auto& [before, use] : this->*uses) {
      if (const auto identity = Identify(use.absolute_path)) (now.*uses).emplace(*identity, use);
    }
  }
  return now;
}

std::vector<std::string> FileRoles::inputs() const {
  std::vector<std::string> paths;
  for (const auto& [identity, input] : inputs_) paths.push_back(input.path);
  return paths;
}

std::vector<std::string> FileRoles::outputs() const {
  std::vector<std::string> paths;
  for (const auto& [identity, output] : outputs_) paths.push_back(output.path);
  return paths;
}

}  // namespace rt2
