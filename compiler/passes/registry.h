// The passes of one compile, whatever they are written in.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/passes/pass.h"

namespace ge {

// In running order: the four stages of users' passes, with the compiler's own between them.
enum class Phase : uint8_t {
  kBeforeInferShape,
  kAfterInferShape,
  kBuiltinFusion,  // Folding and fusions.
  kAfterBuiltinFusionPass,
  kBuiltinCleanUp,  // Common subexpressions and dead code.
  kAfterOriginGraphOptimize,
};

struct PassDef {
  std::string name;
  Phase phase;
  int order = 0;       // Within the phase; equal ones run in the order of registration.
  std::string origin;  // The file that it came from; empty for a pass that is linked in.
  std::function<void(PassContext&)> run;
};

// Adds a pass to the library that is being loaded, or else to every compile of this process.
void RegisterPass(PassDef pass);

// At namespace scope: const PassRegistrar<FoldScale> kFoldScale("FoldScale",
// Phase::kBuiltinFusion); Each compile runs a fresh instance.
template <class Pass>
struct PassRegistrar {
  PassRegistrar(const char* name, Phase phase, int order = 0) noexcept {
    RegisterPass({.name = name, .phase = phase, .order = order, .run = [](PassContext& context) {
                    Pass().Run(context);
                  }});
  }
};

// Adding a second pass of one name throws.
class PassRegistry {
 public:
  PassRegistry();  // Holds the passes that are linked in.

  void Add(PassDef pass);
  // A shared library, or a folder of them. A library stays loaded until the process ends.
  void AddLibraries(const std::string& path);

  auto passes() const { return std::views::values(passes_); }  // In running order.
  std::vector<std::string> SortedNames() const;

 private:
  std::multimap<std::pair<Phase, int>, PassDef> passes_;
  std::unordered_map<std::string, std::string> origins_;  // By name.
};

}  // namespace ge
