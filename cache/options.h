#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cache {

enum class Mode : uint8_t {
  kOn,
  kOff,
  kReadOnly,
  kRefresh,  // Writes, but does not look up.
};

// The flags as the user wrote them. Each empty one is taken from its environment variable.
struct Flags {
  std::string cache_dir;
  std::string cache_mode;
  std::string cache_max_size;
  std::string remote_cache;
  std::string remote_cache_mode;
  std::string cache_sign_key;
  std::string cache_trust_key;
  bool share_weights = false;
  std::string cache_receipt;  // It has no variable.
};

struct Options {
  std::string folder;  // Empty if there is no home to put it in.
  Mode mode = Mode::kOn;
  uint64_t max_bytes = uint64_t{1} << 30;
  std::string remote_url;
  bool remote_writable = true;
  std::string sign_key_file;
  std::vector<std::string> trust_key_files;
  bool share_weights = false;
};

// Throws Error(kInvalidArgument) naming the flag.
Options ParseOptions(const Flags& flags);

}  // namespace cache
