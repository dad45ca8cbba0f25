#include "compiler/python/installation.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>

#include "compiler/python/runtime_manager.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

namespace fs = std::filesystem;
using rt2::Code;
using rt2::Error;

// Prints the fields of a PythonBuild, each after a NUL, which sets them off from a wrapper's
// output. Conda reports a static library even where it ships a shared one, hence the name is made
// up here.
constexpr const char* kQuestions = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import os, sysconfig
version = '%d.%d' % sys.version_info[:2]
library = 'libpython%s%s.so.1.0' % (version, sys.abiflags)
folders = dict.fromkeys([os.path.join(sys.base_prefix, 'lib'), sysconfig.get_config_var('LIBDIR')])
fields = ['', sys.executable, version, version.replace('.', '') + sys.abiflags]
os.write(1, os.fsencode('\0'.join(fields + [os.path.join(f, library) for f in folders if f])))
)";

bool IsScript(const std::string& program) {
  std::ifstream file(program);
  return file.get() == '#' && file.get() == '!';
}

std::optional<std::string> FindIn(const std::vector<std::string>& folders,
                                  const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    for (const std::string& folder : folders) {
      const fs::path path = fs::path(folder) / name;
      if (!folder.empty() && IsProgram(path)) return fs::absolute(path).string();
    }
  }
  return std::nullopt;
}

std::string ReadToEnd(int descriptor) {
  std::string text;
  std::array<char, 4096> buffer;
  while (true) {
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return text;
    text.append(buffer.data(), count);
  }
}

// The value of a line "key = value" in pyvenv.cfg, or "".
std::string VenvSetting(const std::string& config, std::string_view key) {
  for (const std::string& line : rt2::Split(rt2::MappedFile(config).text(), '\n')) {
    const size_t equals = line.find('=');
    if (equals != std::string::npos && rt2::Trim(std::string_view(line).substr(0, equals)) == key) {
      return std::string(rt2::Trim(std::string_view(line).substr(equals + 1)));
    }
  }
  return "";
}

std::vector<fs::path> SiteFolders(const PythonIdentity& python) {
  const std::string name = "python" + python.version;
  std::vector<fs::path> folders;
  if (!python.venv_config.empty()) {
    folders.push_back(fs::path(python.venv_config).parent_path() / "lib" / name / "site-packages");
    if (VenvSetting(python.venv_config, "include-system-site-packages") == "false") return folders;
  }
  fs::path user_base = rt2::Environment("PYTHONUSERBASE");
  if (user_base.empty()) user_base = fs::path(rt2::Environment("HOME")) / ".local";
  const fs::path prefix = python.prefix;
  folders.insert(
      folders.end(),
      {user_base / "lib" / name / "site-packages", prefix / "lib" / name / "site-packages",
       prefix / "local/lib" / name / "dist-packages", prefix / "lib/python3/dist-packages"});
  return folders;
}

}  // namespace

bool IsProgram(const std::string& path) {
  std::error_code missing;
  return fs::is_regular_file(path, missing) && access(path.c_str(), X_OK) == 0;
}

std::string OutputOf(const std::string& program, const std::vector<std::string>& words) {
  std::vector<const char*> arguments = {program.c_str()};
  for (const std::string& word : words) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);
  std::array<int, 2> ends;
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(Code::kNoPython, "cannot run {}: {}", program, std::strerror(errno));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawn(&child, program.c_str(), &actions, nullptr,
                                  const_cast<char* const*>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output = ReadToEnd(ends[0]);
  close(ends[0]);
  if (failure != 0)
    throw Error(Code::kNoPython, "cannot run {}: {}", program, std::strerror(failure));
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return output;
}

std::string FindPython() {
  const std::vector<std::string> path = rt2::Split(rt2::Environment("PATH"), ':');
  if (const std::string chosen = rt2::Environment("ATC_PYTHON"); !chosen.empty()) {
    const bool bare_name = chosen.find('/') == std::string::npos;
    if (auto found = FindIn(bare_name ? path : std::vector<std::string>{"."}, {chosen}))
      return *found;
    throw Error(Code::kNoPython,
                "ATC_PYTHON is '{}', which is not a program; set it to a Python 3.10 or later, or "
                "unset it",
                chosen);
  }
  const std::vector<std::string> names = {"python3", "python"};
  std::error_code no_proc;
  const std::string own_folder = fs::read_symlink("/proc/self/exe", no_proc).parent_path();
  if (auto found = FindIn({own_folder}, names)) return *found;
  if (const std::string venv = rt2::Environment("VIRTUAL_ENV"); !venv.empty()) {
    if (auto found = FindIn({venv + "/bin"}, names)) return *found;
  }
  if (auto found = FindIn(path, names)) return *found;
  throw Error(
      Code::kNoPython,
      "plug-ins need Python, and there is none in {}, in VIRTUAL_ENV or on PATH. Install "
      "Python 3.10 or later (on Debian: sudo apt-get install python3 libpython3-dev), or set "
      "ATC_PYTHON to one",
      own_folder);
}

PythonBuild AskPython(const std::string& executable) {
  const std::vector<std::string> fields =
      rt2::Split(OutputOf(executable, {"-S", "-c", kQuestions}), '\0');
  if (fields.size() < 5) {
    throw Error(
        Code::kNoPython,
        "{} is not a working Python 3; install Python 3.10 or later, or set ATC_PYTHON to one",
        executable);
  }
  return {.executable = fields[1],
          .version = fields[2],
          .abi = fields[3],
          .library_paths = {fields.begin() + 4, fields.end()}};
}

PythonIdentity IdentifyPython() {
  PythonIdentity python;
  python.executable = GePythonRuntimeManager::InterpreterIsRunning()
                          ? GePythonRuntimeManager::Python().Executable()
                          : FindPython();
  if (IsScript(python.executable)) {
    python.executable = AskPython(python.executable).executable;
  }
  const fs::path executable = fs::path(python.executable).lexically_normal();
  fs::path binary = fs::canonical(executable);
  if (const fs::path config = executable.parent_path().parent_path() / "pyvenv.cfg";
      fs::exists(config)) {
    python.venv_config = config;
    // An environment made with --copies does not link to its installation.
    const fs::path original = fs::path(VenvSetting(config, "home")) / "python3";
    if (!fs::is_symlink(executable) && fs::exists(original)) binary = fs::canonical(original);
  }
  python.binary = binary;
  python.prefix = binary.parent_path().parent_path();
  const std::string name = binary.filename();
  python.version = name.starts_with("python3.") ? name.substr(std::strlen("python"))
                                                : AskPython(python.executable).version;
  for (const fs::path& folder : SiteFolders(python)) {
    std::error_code unreadable;
    if (fs::is_directory(folder, unreadable)) python.site_folders.push_back(folder);
  }
  return python;
}

}  // namespace ge
