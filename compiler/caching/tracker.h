// The compiler's end of python/ge/_tracking.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cache/manifest/surroundings.h"
#include "compiler/caching/details.h"

namespace ge {

// What Python did during one import or callback. A plug-in's reads are reported only once.
struct Observed {
  cache::Manifest reads;
  std::string untracked;  // The first thing that it did that no manifest can hold.
  std::vector<std::string> shared_names;
  std::vector<Printed> printed;
  std::string search_path;  // After an import.
  double seconds = 0;
};

// Python has one tracker, so a process can have one of these at a time.
class Tracker {
 public:
  struct Scope {
    std::string plugin_path;
    std::string anchor;
    bool is_import;
    bool muted;  // Its output has been printed from the cache already.
  };
  using BeforeSharing = std::function<void(const std::string& name)>;

  // Starts Python. `before_sharing` is called just before a hook first uses a user's module.
  Tracker(cache::Surroundings& surroundings, BeforeSharing before_sharing);
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  ~Tracker();

  // `observed` is filled in even if the body throws. Calls may nest.
  void Watch(const Scope& scope, Observed& observed, const std::function<void()>& body);

  // What Python's start and the imports of libraries have read so far. All plug-ins depend on it.
  const cache::Manifest& common_reads() const { return common_reads_; }

  static void AnnounceSharing(const std::string& name);  // For the bridge.

 private:
  void ReadRows(const std::vector<std::string>& rows, Observed& observed);

  cache::Surroundings& surroundings_;
  BeforeSharing before_sharing_;
  cache::Manifest common_reads_;
};

}  // namespace ge
