#include "cache/options.h"

#include <cctype>
#include <charconv>

#include "cache/remote/transport.h"
#include "runtime_rt2/base/error.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;

// LMDB's own pages would fill a smaller store.
constexpr uint64_t kSmallestStore = uint64_t{256} << 10;

std::string FlagOr(const std::string& flag, const char* variable) {
  return flag.empty() ? rt2::Environment(variable) : flag;
}

std::string DefaultFolder() {
  // The XDG specification says to ignore a relative path.
  const std::string base = rt2::Environment("XDG_CACHE_HOME");
  if (base.starts_with('/')) return base + "/atc";
  const std::string home = rt2::Environment("HOME");
  return home.empty() ? "" : home + "/.cache/atc";
}

Mode ParseMode(const std::string& text) {
  if (text.empty() || text == "on") return Mode::kOn;
  if (text == "off") return Mode::kOff;
  if (text == "readonly") return Mode::kReadOnly;
  if (text == "refresh") return Mode::kRefresh;
  throw Error(Code::kInvalidArgument, "--cache_mode is '{}'; use on, off, readonly or refresh",
              text);
}

bool ParseRemoteWritable(const std::string& text) {
  if (text.empty() || text == "readwrite") return true;
  if (text == "readonly") return false;
  throw Error(Code::kInvalidArgument, "--remote_cache_mode is '{}'; use readwrite or readonly",
              text);
}

uint64_t ParseSize(const std::string& text) {
  double number = 0;
  std::string unit(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  for (char& letter : unit) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
  double scale = 1;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    const double bytes = number * scale;
    const bool matches = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    if (matches && bytes >= kSmallestStore && bytes < 1e15) return static_cast<uint64_t>(bytes);
    scale *= 1024;
  }
  throw Error(Code::kInvalidArgument,
              "--cache_max_size is '{}'; give a size of at least 256K, such as 500M or 2G", text);
}

}  // namespace

Options ParseOptions(const Flags& flags) {
  Options options{
      .folder = FlagOr(flags.cache_dir, "ATC_CACHE_DIR"),
      .mode = ParseMode(FlagOr(flags.cache_mode, "ATC_CACHE_MODE")),
      // One that came from a file often ends in a line break, which would name another place.
      .remote_url = std::string(rt2::Trim(FlagOr(flags.remote_cache, "ATC_REMOTE_CACHE"))),
      .remote_writable =
          ParseRemoteWritable(FlagOr(flags.remote_cache_mode, "ATC_REMOTE_CACHE_MODE")),
      .sign_key_file = FlagOr(flags.cache_sign_key, "ATC_CACHE_SIGN_KEY"),
      .trust_key_files = rt2::Split(FlagOr(flags.cache_trust_key, "ATC_CACHE_TRUST_KEY"), ':'),
      .share_weights = flags.share_weights};
  std::erase(options.trust_key_files, "");
  if (options.folder.empty()) options.folder = DefaultFolder();
  const std::string size = FlagOr(flags.cache_max_size, "ATC_CACHE_MAX_SIZE");
  if (!size.empty()) options.max_bytes = ParseSize(size);
  if (!options.remote_url.empty()) CheckRemoteUrl(options.remote_url);
  return options;
}

}  // namespace cache
