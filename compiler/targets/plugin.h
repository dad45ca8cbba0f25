// A target's Python plug-in, and the messages that pass between it and the compiler.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/targets/anonymous_model.h"
#include "compiler/targets/fingerprint.h"
#include "compiler/targets/settings.h"
#include "compiler/targets/target.h"
#include "compiler/targets/worker.h"

namespace ge {

// What a target says of itself, and what it asked for on the way.
struct Introduction {
  TargetDescription description;
  std::vector<TargetRead> reads;
  double seconds = 0;  // That it took.
};

// The decoders throw Error(kIo), since a cache's entries are not trusted.
std::string Encode(const Introduction& introduction);
std::string Encode(const std::vector<TargetRead>& reads);
Introduction DecodeIntroduction(std::string_view text);
std::vector<TargetRead> DecodeReads(std::string_view text);
Refusals DecodeRefusals(std::string_view text, size_t node_count);

struct Reply {
  std::string answer;
  std::vector<TargetRead> reads;  // Of a check or a compile, those that the introduction lacks.
};

// Throws as Worker::Reply does. Without `fingerprints`, what the reads saw is left out.
Reply ReplyOf(const Worker& worker, Fingerprints* fingerprints);

enum class Job : uint8_t { kCheck, kCompile };

class TargetPlugin {
 public:
  TargetPlugin(const std::string& name, std::string soc_version, const TargetSettings& settings);

  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  const std::string& soc_version() const { return soc_version_; }

  Introduction Introduce(Fingerprints* fingerprints) const;
  std::unique_ptr<Worker> Start(Job job, const AnonymousModel& model) const;

 private:
  std::vector<std::string> Arguments(const char* job) const;

  std::string path_;
  std::string name_;
  std::string soc_version_;
  const TargetSettings& settings_;
};

}  // namespace ge
