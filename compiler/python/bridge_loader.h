// Brings libpython and the bridge into the process, for good. Failures are Error(kNoPython).
#pragma once

#include <string>

#include "compiler/python/installation.h"
#include "compiler/python/messages.h"

namespace ge {

// The ge package that this library belongs to: the parent of its own folder.
std::string PackageFolder();

// The version and ABI of the Python whose code is in this process already.
PythonBuild PythonInProcess();

std::string FindBridge(const PythonBuild& python);
void LoadLibpython(const PythonBuild& python);
const Bridge& LoadBridge(const std::string& path);

}  // namespace ge
