// Which Python the compiler uses. Failures are Error(kNoPython), and say what to install.
#pragma once

#include <string>
#include <vector>

namespace ge {

bool IsProgram(const std::string& path);

// What the program printed. Its errors go to our console.
std::string OutputOf(const std::string& program, const std::vector<std::string>& words);

// The first of: $ATC_PYTHON, a python beside this program, that of $VIRTUAL_ENV, and python3 or
// python on $PATH. Links stay unresolved, since a virtual environment is known by its path.
std::string FindPython();

// What only the interpreter itself can tell.
struct PythonBuild {
  std::string executable;  // Differs from what was run if that is a wrapper, such as pyenv's shim.
  std::string version;     // "3.11"
  std::string abi;         // "311", or "313t"
  std::vector<std::string> library_paths;  // Where its libpython may be.
};

// Runs `executable` as a child process.
PythonBuild AskPython(const std::string& executable);

// What decides how a Python behaves before it imports anything of the user's.
struct PythonIdentity {
  std::string executable;                 // Unresolved.
  std::string binary;                     // The file that it resolves to.
  std::string prefix;                     // Of the installation that holds the standard library.
  std::string version;                    // "3.11"
  std::string venv_config;                // The path of pyvenv.cfg; empty outside an environment.
  std::vector<std::string> site_folders;  // Those that exist, with their .pth files inside.
};

// Of the interpreter that runs in this process, or else of FindPython's. This reads only files,
// unless a wrapper script hides which Python it starts: then it must ask.
PythonIdentity IdentifyPython();

}  // namespace ge
