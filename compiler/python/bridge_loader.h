// Brings libpython and the bridge into the process, for good. Failures are Error(kNoPython).
#pragma once

#include <string>

#include "compiler/python/bridge_table.h"
#include "compiler/python/installation.h"

namespace ge {

// The ge package that this library belongs to: the parent of its own folder.
std::string PackageFolder();

// The version and ABI of the Python whose code is in this process already.
PythonBuild PythonInProcess();

std::string FindBridge(const PythonBuild& python);
void LoadLibpython(const PythonBuild& python);
const GeBridgeTable& LoadBridge(const std::string& path);

}  // namespace ge
