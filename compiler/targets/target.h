// A vendor's compiler, as the partitioner sees it. Answers come from the cache, or else from the
// target's Python plug-in in worker processes. Every failure is an Error that names its remedy.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/caching/caching_host.h"
#include "compiler/report/progress.h"
#include "compiler/targets/options.h"

namespace ge {

struct TargetDescription {
  std::string name;
  std::string device;  // Whose driver runs its parts.
  // A part must have more multiply-adds than call_cost + byte_cost * the bytes that enter and
  // leave.
  double call_cost = 0;
  double byte_cost = 0;
  double tolerance = 0;  // The error of a sound part, as a share of its output's largest value.
  double timeout = 0;    // The seconds that the vendor's software may take over one job.
};

// A standard ONNX model with fixed shapes and its weights inside. The target sees none of its
// names or metadata, so they cost no hit, and a driver knows inputs and outputs by position.
struct TargetModel {
  std::string label;  // For messages, as "part 2 (conv1 to fc)".
  // Called when its turn comes, so that all models pass through the same memory.
  std::function<void(std::string& onnx)> write;
};

// The reasons, by the node's position in the ONNX graph.
using Refusals = std::map<size_t, std::string>;

struct CompiledPart {
  std::string bytes;
  bool from_cache = false;
};

class Target {
 public:
  // Finds the target, and has it check the chip, the options and the vendor's tools.
  Target(const TargetOptions& options, const std::string& soc_version, CachingHost& host,
         Progress& progress);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target();

  const TargetDescription& description() const;

  // These work on their models side by side, and on equal ones once. Answers keep their order.
  std::vector<Refusals> Check(std::span<const TargetModel> models);
  std::vector<CompiledPart> Compile(std::span<const TargetModel> parts);

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

}  // namespace ge
