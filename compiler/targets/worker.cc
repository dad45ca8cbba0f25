#include "compiler/targets/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "compiler/python/bridge_loader.h"
#include "compiler/python/installation.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/interruption.h"

namespace ge {
namespace {

using cache::Descriptor;
using cache::ThrowSystemError;
using rt2::Code;
using rt2::Error;

// Imports the ge that belongs to this compiler, and nothing from the working folder.
constexpr const char* kStart = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util
spec = importlib.util.spec_from_file_location('ge', sys.argv[1] + '/__init__.py')
sys.modules['ge'] = importlib.util.module_from_spec(spec)
from ge.targets._worker import main
main(*sys.argv[2:])
)";

constexpr int kRequest = 3;
constexpr int kReply = 4;
// What a worker says ends with a NUL, one of these, and perhaps a message.
constexpr char kAnswered = 'A';
constexpr char kRefused = 'R';

// Moves it clear of the numbers that a worker's descriptors get.
int Raised(int descriptor) {
  const Descriptor low(descriptor);
  const int raised = low ? fcntl(descriptor, F_DUPFD_CLOEXEC, kReply + 1) : -1;
  if (raised < 0) ThrowSystemError("open", "a channel to a target", errno);
  return raised;
}

int NewMemoryFile() { return Raised(memfd_create("omkit-target", MFD_CLOEXEC)); }

void WriteAll(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file.number(), bytes.data(), bytes.size()));
    if (count < 0) ThrowSystemError("write", "a model for a target", errno);
    bytes.remove_prefix(count);
  }
}

// In a session of its own, so that Ctrl-C does not stop it before it has cleaned up.
pid_t Spawn(const std::vector<std::string>& words, int console, int request, int reply) {
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  std::string seed = "PYTHONHASHSEED=0";  // Sets of strings must keep their order.
  std::vector<char*> variables = {seed.data()};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("PYTHONHASHSEED=")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream <= STDERR_FILENO; ++stream)
    posix_spawn_file_actions_adddup2(&actions, console, stream);
  posix_spawn_file_actions_adddup2(&actions, request, kRequest);
  posix_spawn_file_actions_adddup2(&actions, reply, kReply);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t process = 0;
  const int failure = posix_spawn(&process, arguments[0], &actions, &attributes, arguments.data(),
                                  variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) ThrowSystemError("run", words[0], failure);
  return process;
}

}  // namespace

Worker::Worker(const std::vector<std::string>& arguments, std::span<const std::string_view> request)
    : reply_(NewMemoryFile()) {
  // Without bytecode, which Python may take for fresh after a quick edit of the target.
  std::vector<std::string> words = {IdentifyPython().executable, "-B", "-c", kStart,
                                    PackageFolder()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const Descriptor input(NewMemoryFile());
  for (const std::string_view piece : request) WriteAll(input, piece);
  lseek(input.number(), 0, SEEK_SET);

  std::array ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  console_ = std::make_unique<Descriptor>(ends[0]);
  const Descriptor far_end(Raised(ends[1]));
  process_ = Spawn(words, far_end.number(), input.number(), reply_.number());
}

Worker::~Worker() {
  shutdown(console_->number(), SHUT_RDWR);
  TEMP_FAILURE_RETRY(waitpid(process_, nullptr, 0));
}

bool Worker::Listen() {
  std::array<char, 4096> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(console_->number(), buffer.data(), buffer.size()));
  if (count > 0) said_.append(buffer.data(), count);
  return count <= 0;
}

size_t Worker::WaitForAny(std::span<Worker* const> workers) {
  constexpr int kPollMilliseconds = 50;
  std::vector<pollfd> consoles;
  for (const Worker* worker : workers) consoles.push_back({worker->console_->number(), POLLIN, 0});
  while (true) {
    rt2::ThrowIfInterrupted();
    if (poll(consoles.data(), consoles.size(), kPollMilliseconds) <= 0) continue;
    for (size_t i = 0; i < workers.size(); ++i) {
      if (consoles[i].revents != 0 && workers[i]->Listen()) return i;
    }
  }
}

std::string Worker::Reply() const {
  const size_t mark = said_.rfind('\0');
  if (mark == std::string::npos || mark + 1 == said_.size()) {
    throw Error(Code::kNoPython,
                "its worker process was killed, or its Python does not work; check the machine's "
                "memory, or set ATC_PYTHON to a Python 3.10 or later\n{}",
                rt2::Trim(said_));
  }
  if (const char outcome = said_[mark + 1]; outcome != kAnswered) {
    throw Error(outcome == kRefused ? Code::kInvalidArgument : Code::kPluginFailed, "{}",
                said_.substr(mark + 2));
  }
  std::string bytes(lseek(reply_.number(), 0, SEEK_END), '\0');
  if (!rt2::ReadFromStart(reply_.number(), std::as_writable_bytes(std::span(bytes))))
    ThrowSystemError("read", "a target's reply", errno);
  return bytes;
}

double Worker::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace ge
