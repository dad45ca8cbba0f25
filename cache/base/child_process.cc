#include "cache/base/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "cache/base/system.h"

namespace cache {
namespace {

// The number of the child's last message. A host program may reap children itself, so an exit
// status could be lost.
enum Outcome : int8_t { kSucceeded = -1, kFailed = -2, kFoundDamage = -3 };

[[noreturn]] void BeChild(int socket, bool keeps_descriptors,
                          const std::function<void(const Channel&)>& body) noexcept {
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT}) std::signal(fault, SIG_DFL);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error like a full disk.
  // If a library calls exit, the handlers that the parent set must not run.
  on_exit([](int status, void* /*unused*/) { _exit(status); }, nullptr);
  if (!keeps_descriptors) {
    socket = dup2(socket, STDERR_FILENO + 1);
    closefrom(socket + 1);
  }
  const Descriptor nowhere("/dev/null", O_RDWR);
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (stream != socket) dup2(nowhere.number(), stream);
  }
  const auto send = [socket](int64_t number, std::string_view message) {
    std::array parts = {iovec{&number, sizeof(number)},
                        iovec{const_cast<char*>(message.data()), message.size()}};
    if (TEMP_FAILURE_RETRY(writev(socket, parts.data(), parts.size())) < 0) _exit(1);
  };
  try {
    body(send);
    send(kSucceeded, "");
  } catch (const Damaged& error) {
    send(kFoundDamage, error.what());
  } catch (const std::exception& error) {
    send(kFailed, CauseOf(error));
  }
  _exit(0);
}

std::string DescribeEnd(int status) {
  if (WIFEXITED(status)) return rt2::Text("exited with status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) == SIGKILL) return "was killed, perhaps for want of memory";
  return rt2::Text("crashed ({})", strsignal(WTERMSIG(status)));  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

void InChildProcess(const std::function<void(const Channel&)>& body, const Channel& receive,
                    const std::function<int()>& milliseconds_left) {
  std::string packet(sizeof(int64_t) + kLargestPiece, '\0');
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    ThrowSystemError("open", "a socket pair", errno);
  }
  const Descriptor reader(ends[0]);
  const pid_t child = fork();
  const int cause = errno;
  if (child == 0) BeChild(ends[1], !milliseconds_left, body);
  close(ends[1]);
  if (child < 0) ThrowSystemError("start", "a child process", cause);

  int64_t number = 0;
  std::string_view message;
  try {
    while (number >= 0) {
      pollfd readable = {reader.number(), POLLIN, 0};
      if (milliseconds_left && poll(&readable, 1, milliseconds_left()) <= 0) continue;
      const ssize_t size = TEMP_FAILURE_RETRY(read(reader.number(), packet.data(), packet.size()));
      if (size <= 0) break;
      std::memcpy(&number, packet.data(), sizeof(number));
      message = std::string_view(packet.data(), size).substr(sizeof(number));
      if (number >= 0) receive(number, message);
    }
  } catch (...) {
    kill(child, SIGKILL);
    throw;
  }
  int status = SIGKILL;  // If another has reaped it.
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (number >= 0) throw rt2::Error(rt2::Code::kIo, "its process {}", DescribeEnd(status));
  if (number == kFoundDamage) throw Damaged(message);
  if (number == kFailed) throw rt2::Error(rt2::Code::kIo, "{}", message);
}

}  // namespace cache
