// The flags of Huawei's atc that were made for an Ascend device. docs/flags.md lists them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "compiler/driver/options.h"

namespace ge {

struct AscendFlag {
  enum class Kind : uint8_t {
    // --target=ascend passes these on.
    kValue,
    kInput,   // A file or folder, whose content is then part of the cache's key.
    kOutput,  // A folder.
    // These mean nothing for a part, or would move its bytes out of its OM.
    kWithheld,
    // These would change the model's interface or options unseen.
    kLayoutSwitch,
    kOptionsFile,
  };

  std::string_view name;
  Kind kind = Kind::kValue;
};

std::span<const AscendFlag> AscendFlags();

// Throws Error(kInvalidArgument) for a value that cannot be honoured.
void SetAscendFlag(CompileOptions& options, const AscendFlag& flag, const std::string& value);
// Empty if it was not given.
std::string AscendFlagValue(const CompileOptions& options, std::string_view name);

bool TargetsAscend(const CompileOptions& options);
// The target's options, and for ascend the flags that it passes on. --target_option wins.
TargetOptions WithPassedFlags(const CompileOptions& options);

}  // namespace ge
