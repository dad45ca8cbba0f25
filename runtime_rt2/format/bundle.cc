#include "runtime_rt2/format/bundle.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/container.h"

namespace rt2 {
namespace {

constexpr uint32_t kVersion = 1;
// Each model begins a page, as it would in a file of its own.
constexpr size_t kAlignment = 4096;

// It follows the magic.
struct Header {
  uint32_t version = kVersion;
  uint32_t count = 0;
};
constexpr size_t kHeaderEnd = kBundleMagic.size() + sizeof(Header);

size_t PaddingAt(size_t position) { return -position % kAlignment; }

Error Truncated() {
  return Error(Code::kCorruptModel, "the bundle is truncated or damaged; copy it again");
}

Header ReadHeader(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (!text.starts_with(kBundleMagic)) {
    SplitOm(file);  // It names a foreign file.
    throw Error(Code::kInvalidArgument,
                "it is one model, and not a bundle; load it with aclmdlLoadFromFile or rt2::Model");
  }
  if (file.size() < kHeaderEnd) throw Truncated();
  Header header;
  std::memcpy(&header, file.data() + kBundleMagic.size(), sizeof header);
  if (header.version != kVersion) {
    throw Error(Code::kUnsupported,
                "the bundle has format {}, and this runtime reads format {}; use a newer runtime",
                header.version, kVersion);
  }
  return header;
}

}  // namespace

std::vector<std::span<const std::byte>> SplitBundle(std::span<const std::byte> file) {
  const Header header = ReadHeader(file);
  std::vector<std::span<const std::byte>> oms;
  size_t position = kHeaderEnd;
  while (oms.size() < header.count) {
    position += PaddingAt(position);
    if (position >= file.size()) throw Truncated();
    const std::span<const std::byte> rest = file.subspan(position);
    oms.push_back(rest.first(std::min<uint64_t>(OmFileBytes(rest), rest.size())));
    SplitOm(oms.back());
    position += oms.back().size();
  }
  if (position != file.size()) {
    throw Error(Code::kCorruptModel, "the bundle goes on after its {} models; copy it again",
                header.count);
  }
  return oms;
}

void WriteBundle(std::span<const std::span<const std::byte>> oms,
                 const std::function<void(std::span<const std::byte>)>& sink) {
  static constexpr std::array<std::byte, kAlignment> kZeros = {};
  const Header header{.count = static_cast<uint32_t>(oms.size())};
  sink(std::as_bytes(std::span(kBundleMagic)));
  sink(std::as_bytes(std::span(&header, 1)));
  size_t position = kHeaderEnd;
  for (const std::span<const std::byte> om : oms) {
    sink(std::span(kZeros).first(PaddingAt(position)));
    sink(om);
    position += PaddingAt(position) + om.size();
  }
}

}  // namespace rt2
