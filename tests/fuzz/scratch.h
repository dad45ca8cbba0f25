#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace fuzz {

// A folder of this process's own, for the readers that take a path.
class Scratch {
 public:
  Scratch() : folder_(std::filesystem::temp_directory_path() / "omkit-fuzz-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  const std::string& folder() const { return folder_; }

  // The path holds `contents` until the next call.
  std::string File(std::string_view contents) const {
    const std::string path = folder_ + "/input";
    std::ofstream(path, std::ios::binary) << contents;
    return path;
  }

 private:
  std::string folder_;
};

inline const Scratch& TheScratch() {
  static const Scratch kScratch;
  return kScratch;
}

}  // namespace fuzz
