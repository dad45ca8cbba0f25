#include "cache/remote/folder_transport.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "cache/child_process.h"
#include "cache/system.h"
#include "runtime_rt2/base/file.h"

namespace cache {
namespace {

// Gets each piece that has moved: at least one for a file that is there, if need be empty.
using Progress = std::function<void(std::string_view piece)>;

void Download(const std::string& path, size_t most_bytes, const Progress& moved) {
  const Descriptor file(path, O_RDONLY);
  if (!file && file.error() == ENOENT) return;
  if (!file) ThrowSystemError("read", path, file.error());
  std::string piece(kLargestMessage, '\0');
  for (ssize_t count = 1; count > 0; most_bytes -= count) {
    count =
        TEMP_FAILURE_RETRY(read(file.number(), piece.data(), std::min(piece.size(), most_bytes)));
    if (count < 0) ThrowSystemError("read", path, errno);
    moved({piece.data(), static_cast<size_t>(count)});
  }
}

void Upload(const std::string& path, std::string_view bytes, const Progress& moved) {
  // What others have put there, such as a pipe or a link, is replaced and not written through.
  std::error_code ignored;
  const std::filesystem::file_status old = std::filesystem::symlink_status(path, ignored);
  if (is_symlink(old) || is_other(old)) unlink(path.c_str());
  rt2::AtomicFile file(path);
  for (size_t at = 0; at < bytes.size(); at += kLargestMessage) {
    file.Write(bytes.substr(at, kLargestMessage));
    moved(bytes.substr(at, kLargestMessage));
  }
  file.Commit();
}

}  // namespace

Transport::Answers FolderTransport::Send(std::span<const Request> requests, Patience& patience) {
  const auto serve = [&](const Channel& send) {
    // A writer makes the folder. To a reader its absence is a wrong name or a missing mount.
    if (!writable_ && access(folder_.c_str(), F_OK) != 0) ThrowSystemError("read", folder_, errno);
    for (int64_t i = 0; i < std::ssize(requests); ++i) {
      const Request& request = requests[i];
      const std::string path = folder_ + "/" + request.path;
      const auto moved = [&](std::string_view piece) { send(i, piece); };
      if (request.verb == Verb::kPut) {
        Upload(path, request.upload, moved);
      } else {
        Download(path, request.verb == Verb::kGet ? request.most_bytes : 0, moved);
      }
    }
  };
  Answers answers(requests.size());
  const auto receive = [&](int64_t i, std::string_view piece) {
    std::string& answer = answers[i] ? *answers[i] : answers[i].emplace();
    if (requests[i].verb == Verb::kGet) answer += piece;
    if (requests[i].bulky) patience.Earn(piece.size());
  };
  InChildProcess(serve, receive, [&] { return patience.MillisecondsLeft(); });
  return answers;
}

}  // namespace cache
