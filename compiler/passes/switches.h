// Which passes run: --fusion_switch_file, and --optimization_switch over it.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/passes/pass_options.h"

namespace ge {

// Throws Error(kInvalidArgument) with the nearest name. `where` starts the message. Here and
// below, `names` are sorted.
void RequirePassNamed(const std::string& name, std::span<const std::string> names,
                      const std::string& where);

class PassSwitches {
 public:
  PassSwitches(const PassOptions& options, std::span<const std::string> names);

  bool IsOn(const std::string& name) const;
  // The same for a rewrite of lowering, which ALL does not include: a file that switches off all
  // passes but one is not meant to slow the model down.
  bool IsOnByName(const std::string& name) const;

 private:
  std::vector<std::map<std::string, bool>> layers_;  // The one that overrides comes first.
};

}  // namespace ge
