// The OM file around the plan: header, plan, features, padding, weights, checksum. All is
// little-endian.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace rt2 {

class ThreadPool;

inline constexpr std::array<char, 8> kOmMagic = {'\x89', 'O', 'M', 'K', 'I', 'T', '\r', '\n'};
inline constexpr uint32_t kOmVersion = 2;
inline constexpr uint32_t kOldestOmVersion = 1;

struct OmHeader {
  std::array<char, 8> magic = kOmMagic;
  uint32_t version = kOmVersion;
  uint32_t feature_bytes = 0;  // The list of features follows the plan: see features.h.
  uint64_t plan_bytes = 0;     // The plan follows the header.
  uint64_t weight_bytes = 0;
};

struct OmSections {
  std::span<const std::byte> plan;
  std::span<const std::byte> weights;
  uint32_t version = kOmVersion;
  std::string_view features;
};

// Checks the header and the file's length. A foreign, newer or truncated file is named as such.
OmSections SplitOm(std::span<const std::byte> file);

// The length of the file that begins so.
uint64_t OmFileBytes(std::span<const std::byte> start);

// Throws Error(kCorruptModel) if a file that SplitOm accepts has been damaged.
void VerifyOmChecksum(std::span<const std::byte> file, ThreadPool& pool);

// Streams an OM file to `sink`, so that the weights need never be in memory all at once.
class OmStream {
 public:
  using Sink = std::function<void(std::span<const std::byte>)>;

  OmStream(Sink sink, std::span<const std::byte> plan, uint64_t weight_bytes);

  // Weights come in rising order of their offset in the section. Gaps are filled with zeros.
  void WriteWeight(uint64_t offset, std::span<const std::byte> bytes);
  void Finish();

 private:
  void Write(std::span<const std::byte> bytes);
  void PadTo(uint64_t position);

  Sink sink_;
  uint64_t weights_begin_ = 0;
  uint64_t weights_end_ = 0;
  uint64_t position_ = 0;
  std::vector<std::byte> open_chunk_;
  std::vector<uint64_t> chunk_hashes_;
};

}  // namespace rt2
