// A read-only mapping that keeps the contents which the file had when it was made.
//
// It holds a read lease (see fcntl(2)), so the kernel makes a writer wait in open or truncate and
// tells a thread of ours. That thread puts a private copy in the mapping's place, which ends the
// lease. No signal handler is installed. A forked child takes leases and a thread of its own.
//
// The contents are lost if there is no room for the copy, or if the process stays stopped until the
// kernel ends the wait (fs.lease-break-time). They then read as zeros, so whoever computes a result
// from them calls Confirm before using it.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace rt2 {

class LeasedMapping {
 public:
  // Takes over the descriptor if it succeeds. Null if the file could change unseen: it is open for
  // writing, belongs to another user, or lies on a file system that others can reach.
  static std::unique_ptr<LeasedMapping> Make(int descriptor, const std::string& path);
  LeasedMapping(const LeasedMapping&) = delete;
  LeasedMapping& operator=(const LeasedMapping&) = delete;
  ~LeasedMapping();

  std::span<const std::byte> bytes() const { return {address_, size()}; }

  // Throws Error(kIo) if the contents are lost. It seldom needs a system call.
  void Confirm();
  // Its owner calls Confirm, so ConfirmAll passes it over.
  void ConfirmSeparately() { confirmed_separately_ = true; }
  // Confirms all the others, and those that have ended since the last call.
  static void ConfirmAll();

  // Confirms the mapping that `bytes` lie in, if there is one.
  static void ConfirmBytes(std::span<const std::byte> bytes);

  // See MappedFile::Release.
  static void Release(std::span<const std::byte> bytes);

 private:
  class Registry;
  enum class State : uint8_t { kLeased, kCopied, kLost };

  explicit LeasedMapping(std::string path) : path_(std::move(path)) {}

  size_t size() const { return static_cast<size_t>(status_.st_size); }
  // These need the registry's lock.
  bool HasDescriptor() const;
  void CloseDescriptor();
  void YieldToWriter();
  void ReplaceWithCopy();
  bool CopyTo(std::byte* copy) const;
  void LeaseAgainInChild();

  std::string path_;
  int descriptor_ = -1;
  struct stat status_ = {};
  std::byte* address_ = nullptr;
  std::atomic<State> state_ = State::kLeased;
  std::atomic<std::chrono::nanoseconds> safe_until_{};  // By CoarseTime.
  std::atomic<bool> confirmed_separately_ = false;
};

}  // namespace rt2
