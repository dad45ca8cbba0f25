// Which files a compile reads and writes, so that none of its outputs replaces another file of it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/driver/compile.h"
#include "compiler/plugins/plugin_host.h"
#include "runtime_rt2/base/file_roles.h"

namespace ge {

// In the order in which they are loaded. `in_this_process` adds what its program has registered.
std::vector<Plugin> FindPlugins(const CompileOptions& options, bool in_this_process);

// Those of `options.files`, the model, and all that the options name. The model's external data is
// known only once the importer has opened it. Without `builds` the model is only read, and the
// options write nothing.
rt2::FileRoles FilesOfCompile(const ModelSource& source, const CompileOptions& options,
                              std::span<const Plugin> plugins, bool builds);

// With the model, the options and the plug-ins' receipt, the contents of these decide the OM, which
// may then stand for the compile. Nothing if the compile writes other files too, or runs code whose
// reads no receipt lists.
std::optional<std::vector<std::string>> FilesThatSettleTheOm(const CompileOptions& options);

}  // namespace ge
