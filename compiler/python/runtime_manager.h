// The one way into Python, for every entry point. It is thread-safe, and needs no GIL.
#pragma once

#include "compiler/python/messages.h"

namespace ge {

class GePythonRuntimeManager {
 public:
  // Attaches to the interpreter that runs in this process, or else starts the one that FindPython
  // finds. Throws Error(kNoPython), which says what to install. Only the first success costs time.
  static void EnsureReady();

  // Whether this process runs an interpreter, ours or its own. Starts nothing.
  static bool InterpreterIsRunning();
  // False if it is a user's program: what that has read, and its hash seed, are unknown.
  static bool InterpreterIsPristine();
  // For pyatc, whose interpreter starts as ours would and runs nothing but the compiler.
  static void VouchForInterpreter();

  // EnsureReady, then the way in for one call.
  static const Bridge& Python();

  // Finalises the interpreter if it is ours, which runs its exit handlers and flushes its output.
  // It cannot start again, as NumPy would not survive that. This also runs when the process exits.
  static void ShutdownProcess();
};

}  // namespace ge
