#include "runtime_rt2/format/container.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/base/leased_mapping.h"
#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/format/bundle.h"
#include "runtime_rt2/format/features.h"
#include "runtime_rt2/format/hash.h"
#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

static_assert(std::endian::native == std::endian::little);

// The checksum is the hash of the hashes of such chunks, so that threads can share the work.
// Written a huge page at a time, the file is also cached and mapped in huge pages.
constexpr size_t kChunkBytes = size_t{2} << 20U;
// A run reads few rows of an embedding table, so a large file is unmapped once it is checked. That
// interrupts the other threads, and so is done for many chunks at a time.
constexpr size_t kMostKeptBytes = size_t{64} << 20U;
constexpr int64_t kMostChunksInTask = 8;
constexpr size_t kChecksumBytes = sizeof(uint64_t);

uint64_t Hash(std::span<const std::byte> bytes) { return RT2_DISPATCH(kHashKernels).xxh3(bytes); }

uint64_t WeightsBegin(const OmHeader& header) {
  const uint64_t end = sizeof header + header.plan_bytes + header.feature_bytes;
  return (end + kWeightAlignment - 1) / kWeightAlignment * kWeightAlignment;
}

std::string_view DescribeForeignFile(std::string_view text) {
  if (text.empty()) return "it is empty";
  if (text.starts_with("IMOD")) {
    return "it is an OM for Huawei's Ascend runtime; compile the ONNX model with omkit's atc";
  }
  if (text.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer; run 'git lfs pull' to fetch the model";
  }
  // An ONNX file begins with its ir_version, which is protobuf field 1.
  if (text.starts_with('\x08')) return "it looks like an ONNX model; compile it with atc first";
  return "it does not begin with the OM signature";
}

OmHeader ReadHeader(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with(kBundleMagic)) {
    throw Error(Code::kInvalidArgument,
                "it is a bundle of models; load it with aclmdlBundleLoadFromFile or "
                "rt2::Model::FromBundle, or save each model with save_model");
  }
  if (!text.starts_with(std::string_view(kOmMagic.data(), kOmMagic.size()))) {
    throw Error(Code::kCorruptModel, "not an omkit OM file: {}", DescribeForeignFile(text));
  }
  OmHeader header;
  if (file.size() < sizeof header) {
    throw Error(Code::kCorruptModel, "the file is truncated within its header; copy it again");
  }
  std::memcpy(&header, file.data(), sizeof header);
  return header;
}

void CheckSizes(const OmHeader& header) {
  if (header.plan_bytes > kMaxPlanBytes || header.weight_bytes > kMaxFileBytes) {
    throw Error(Code::kLimitExceeded,
                "the file has {} bytes of plan and {} of weights; the limits are {} and {}",
                header.plan_bytes, header.weight_bytes, kMaxPlanBytes, kMaxFileBytes);
  }
}

}  // namespace

uint64_t OmFileBytes(std::span<const std::byte> start) {
  const OmHeader header = ReadHeader(start);
  return WeightsBegin(header) + header.weight_bytes + kChecksumBytes;
}

OmSections SplitOm(std::span<const std::byte> file) {
  const OmHeader header = ReadHeader(file);
  if (header.version < kOldestOmVersion || header.version > kOmVersion) {
    throw Error(
        Code::kUnsupported,
        "the file has OM format {}, and this runtime reads formats {} to {}; use a newer runtime, "
        "or compile the model with the atc of this release",
        header.version, kOldestOmVersion, kOmVersion);
  }
  CheckSizes(header);
  const uint64_t weights_begin = WeightsBegin(header);
  const uint64_t expected = OmFileBytes(file);
  if (file.size() != expected) {
    throw Error(Code::kCorruptModel, "the file is {}: it has {} bytes, not {}; copy it again",
                file.size() < expected ? "truncated" : "too long", file.size(), expected);
  }
  const auto plan = file.subspan(sizeof header, header.plan_bytes);
  return {plan,
          file.subspan(weights_begin, header.weight_bytes),
          header.version,
          {reinterpret_cast<const char*>(plan.data() + plan.size()), header.feature_bytes}};
}

void VerifyOmChecksum(std::span<const std::byte> file, ThreadPool& pool) {
  const auto covered = file.first(file.size() - kChecksumBytes);
  std::vector<uint64_t> hashes((covered.size() + kChunkBytes - 1) / kChunkBytes);
  const int64_t chunks = std::ssize(hashes);
  const int64_t tasks =
      std::max(chunks / kMostChunksInTask, std::min<int64_t>(chunks, 4 * pool.size()));
  pool.ParallelFor(tasks, [&](int64_t task, int /*worker*/) {
    const size_t first = chunks * task / tasks, end = chunks * (task + 1) / tasks;
    const auto part =
        covered.first(std::min(covered.size(), end * kChunkBytes)).subspan(first * kChunkBytes);
    // One call maps what would take a fault for every 64 KB.
    madvise(const_cast<std::byte*>(part.data()), part.size(), MADV_POPULATE_READ);
    for (size_t chunk = first; chunk < end; ++chunk) {
      const auto rest = part.subspan((chunk - first) * kChunkBytes);
      hashes[chunk] = Hash(rest.first(std::min(rest.size(), kChunkBytes)));
    }
    if (file.size() > kMostKeptBytes) MappedFile::Release(part);
  });
  uint64_t stored = 0;
  std::memcpy(&stored, file.data() + covered.size(), sizeof stored);
  if (stored != Hash(std::as_bytes(std::span(hashes)))) {
    throw Error(Code::kCorruptModel,
                "the file is damaged: its checksum does not match; copy or compile it again");
  }
}

OmStream::OmStream(Sink sink, std::span<const std::byte> plan, uint64_t weight_bytes)
    : sink_(std::move(sink)) {
  OmHeader header{.plan_bytes = plan.size(), .weight_bytes = weight_bytes};
  CheckSizes(header);
  const std::string features = FeatureList(*fb::GetPlan(plan.data()));
  header.feature_bytes = features.size();
  weights_begin_ = WeightsBegin(header);
  weights_end_ = weights_begin_ + weight_bytes;
  Write(std::as_bytes(std::span(&header, 1)));
  Write(plan);
  Write(std::as_bytes(std::span(features)));
}

void OmStream::WriteWeight(uint64_t offset, std::span<const std::byte> bytes) {
  PadTo(weights_begin_ + offset);
  Write(bytes);
}

void OmStream::Finish() {
  LeasedMapping::ConfirmAll();
  PadTo(weights_end_);
  if (!open_chunk_.empty()) chunk_hashes_.push_back(Hash(open_chunk_));
  sink_(open_chunk_);
  const uint64_t checksum = Hash(std::as_bytes(std::span(chunk_hashes_)));
  sink_(std::as_bytes(std::span(&checksum, 1)));
}

void OmStream::Write(std::span<const std::byte> bytes) {
  position_ += bytes.size();
  while (!bytes.empty()) {
    ThrowIfInterrupted();
    auto piece = bytes.first(std::min(bytes.size(), kChunkBytes - open_chunk_.size()));
    bytes = bytes.subspan(piece.size());
    if (piece.size() < kChunkBytes) {
      open_chunk_.insert(open_chunk_.end(), piece.begin(), piece.end());
      piece = open_chunk_;
    }
    if (piece.size() == kChunkBytes) {
      chunk_hashes_.push_back(Hash(piece));
      sink_(piece);
      open_chunk_.clear();
    }
  }
}

void OmStream::PadTo(uint64_t position) {
  if (position < position_) throw Error(Code::kInternal, "weights overlap in the OM file");
  if (position > position_) Write(std::vector<std::byte>(position - position_));
}

}  // namespace rt2
