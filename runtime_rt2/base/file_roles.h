#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace rt2 {

// The files that one job reads and writes, each noted before anything is written.
//
// Invariant: no output is an input or another output, however the paths are spelt or linked. Noting
// a file that breaks it throws Error(kInvalidArgument). A role is what the message calls the file,
// such as "--model". Empty paths, devices and pipes are left out, since nothing replaces them.
class FileRoles {
 public:
  void Reads(const std::string& role, const std::string& path);
  // One role may name a file again.
  void Writes(const std::string& role, const std::string& path);

  // The roles of the files that are at the same places now. One that was replaced or deleted since
  // it was noted may have passed its inode on to any other.
  FileRoles Renewed() const;

  std::vector<std::string> inputs() const;
  std::vector<std::string> outputs() const;
  // After a clash, not even a report of the failure may be written.
  bool clashed() const { return clashed_; }

 private:
  struct Use {
    std::string role;
    std::string path;
    std::string absolute_path;  // The working folder may change.
  };
  // The device and inode of a file that exists, or else the path that it will have.
  using Identity = std::tuple<uint64_t, uint64_t, std::filesystem::path>;

  static std::optional<Identity> Identify(const std::string& path);
  [[noreturn]] void Refuse(const Use& output, const Use& other);

  std::map<Identity, Use> inputs_;
  std::map<Identity, Use> outputs_;
  bool clashed_ = false;
};

}  // namespace rt2
