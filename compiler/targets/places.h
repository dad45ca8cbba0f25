// Finds targets and vendors' tools without starting Python.
#pragma once

#include <string>
#include <vector>

namespace ge {

// Those of $PYTHONPATH, and then the site folders.
std::vector<std::string> ModuleFolders();

// The absolute path of the target's file or package. `name` is that path, or is looked up on
// $ATC_TARGET_PATH, among our own targets, and in each site folder's ge_targets. Throws
// Error(kInvalidArgument), which lists the targets that there are.
std::string FindTarget(const std::string& name);

// These are empty if there is none.
std::string FindPackage(const std::string& name);  // Its folder or file, as Python would find it.
std::string FindVendorProgram(const std::string& name);  // On $PATH, and never our own atc.

}  // namespace ge
