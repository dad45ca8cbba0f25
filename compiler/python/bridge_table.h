// The C functions through which the compiler reaches the bridge, which is built for each Python ABI
// and loaded at run time. Any change to the table, or to what its callers pass, raises the version.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct GeBridgeBytes {
  const char* data;
  size_t size;
};

// Receives each result of a call in order, or the message of its failure.
struct GeBridgeSink {
  void* state;
  void (*add)(void* state, GeBridgeBytes bytes);
};

// A function that returns int returns 0, or else gives the sink one message.
struct GeBridgeTable {
  uint32_t version;
  // Starts the interpreter that is installed as `executable`, and releases the GIL.
  int (*start)(const char* executable, GeBridgeSink sink);
  // Imports the ge package that lies in `folder`, unless the interpreter has it already.
  int (*import_package)(const char* folder, GeBridgeSink sink);
  // See GePythonRuntimeManager::Call. `pass_context` is a ge::PassContext or null.
  int (*call)(const char* module, const char* function, const GeBridgeBytes* arguments,
              size_t argument_count, void* pass_context, GeBridgeSink sink);
  // Ends the interpreter that `start` started.
  void (*finalize)();
};

}  // extern "C"

namespace ge {

inline constexpr uint32_t kBridgeVersion = 1;
inline constexpr const char* kBridgeTableSymbol = "kGeBridgeTable";

}  // namespace ge
