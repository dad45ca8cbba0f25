#include "cache/remote/folder_transport.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "cache/base/child_process.h"
#include "cache/base/system.h"
#include "runtime_rt2/base/file.h"

namespace cache {
namespace {

void Download(const std::string& path, size_t max_bytes, const OnPiece& moved) {
  const Descriptor file(path, O_RDONLY);
  if (!file && errno == ENOENT) return;
  if (!file || !file.ReadPieces(max_bytes, moved)) ThrowSystemError("read", path, errno);
}

void Upload(const std::string& path, std::string_view bytes, const OnPiece& moved) {
  // What others have put there, such as a pipe or a link, is replaced and not written through.
  std::error_code ignored;
  const std::filesystem::file_status old = std::filesystem::symlink_status(path, ignored);
  if (is_symlink(old) || is_other(old)) unlink(path.c_str());
  rt2::AtomicFile file(path);
  for (size_t at = 0; at < bytes.size(); at += kLargestPiece) {
    file.Write(bytes.substr(at, kLargestPiece));
    moved(bytes.substr(at, kLargestPiece));
  }
  file.Commit();
}

}  // namespace

void FolderTransport::operator()(std::span<Request> requests, TimeBudget& budget) const {
  const auto serve = [&](const Channel& send) {
    // A writer makes the folder. To a reader its absence is a wrong name or a missing mount.
    if (!writable && access(folder.c_str(), F_OK) != 0) ThrowSystemError("read", folder, errno);
    for (int64_t i = 0; i < std::ssize(requests); ++i) {
      const Request& request = requests[i];
      const std::string path = folder + "/" + request.path;
      const auto moved = [&](std::string_view piece) { send(i, piece); };
      if (request.verb == Verb::kPut) {
        Upload(path, request.upload, moved);
      } else {
        Download(path, request.verb == Verb::kGet ? request.max_bytes : 0, moved);
      }
    }
  };
  const auto receive = [&](int64_t i, std::string_view piece) {
    Request& request = requests[i];
    if (!request.answer) request.answer.emplace();
    if (request.verb == Verb::kGet) *request.answer += piece;
    if (request.bulky) budget.Earn(piece.size());
  };
  InChildProcess(serve, receive, [&] { return budget.MillisecondsLeft(); });
}

}  // namespace cache
