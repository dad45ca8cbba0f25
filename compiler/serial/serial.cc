#include "compiler/serial/serial.h"

#include <array>
#include <cstring>

#include "compiler/serial/decoder.h"
#include "compiler/serial/encoder.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/leased_mapping.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

// A graph file is this header, a Parcel that holds the graph, and the weights.
struct FileHeader {
  std::array<char, 8> magic = {'O', 'M', 'K', 'G', 'R', 'A', 'P', 'H'};
  uint64_t version = 1;
  uint64_t parcel_size = 0;  // Padded, so that the weights are aligned.
};
constexpr size_t kFileAlignment = 64;

std::string Encode(Encoder& encoder, const Parcel& parcel, const Graph* graph) {
  const auto attrs = encoder.Add(parcel.attrs);
  const auto types = encoder.AddEach(parcel.types);
  const auto checks = encoder.AddEach(parcel.checks);
  const auto graphs =
      graph != nullptr ? encoder.AddEach(std::span(graph, 1)) : encoder.AddEach(parcel.graphs);
  return encoder.Finish(
      fb::CreateParcel(encoder.builder(), encoder.AddPool(), attrs, types, checks, graphs));
}

Parcel Decode(std::string_view bytes, const Decoder::Bytes& weights) {
  const auto& parcel = VerifiedRoot<fb::Parcel>(bytes);
  const Decoder decoder(*parcel.pool(), weights);
  return {decoder.Read(*parcel.attrs()), decoder.ReadEach(*parcel.types()),
          decoder.ReadEach(*parcel.checks()), decoder.ReadEach(*parcel.graphs())};
}

std::unique_ptr<Graph> ReadGraphFile(const std::shared_ptr<rt2::MappedFile>& file) {
  const FileHeader current;
  FileHeader header = {.magic = {}};
  if (file->bytes().size() >= sizeof header)
    std::memcpy(&header, file->bytes().data(), sizeof header);
  if (header.magic != current.magic) {
    throw Error(Code::kCorruptModel,
                "it is not a graph that omkit saved (Huawei's AIR files are another format)");
  }
  if (header.version != current.version) {
    throw Error(Code::kCorruptModel,
                "its format has version {}, and this omkit reads {}; save it again", header.version,
                current.version);
  }
  const std::span<const std::byte> rest = file->bytes().subspan(sizeof header);
  if (header.parcel_size > rest.size()) ThrowDamaged("its length");
  Parcel parcel = Decode(file->text().substr(sizeof header, header.parcel_size),
                         {rest.subspan(header.parcel_size), file});
  if (parcel.graphs.size() != 1) ThrowDamaged("its structure");
  return std::move(parcel.graphs.front());
}

}  // namespace

std::string EncodeParcel(const Parcel& parcel) {
  Encoder encoder(Encoder::Weights::kInside);
  return Encode(encoder, parcel, nullptr);
}

Parcel DecodeParcel(std::string_view bytes) {
  return Decode(std::string(bytes), {});  // The copy is aligned.
}

std::string EncodeStructure(const Graph& graph, const ConstantTable& constants) {
  Encoder encoder(Encoder::Weights::kInside, &constants);
  return Encode(encoder, {}, &graph);
}

void SaveGraph(const Graph& graph, const std::string& path) {
  Encoder encoder(Encoder::Weights::kOutside);
  std::string parcel = Encode(encoder, {}, &graph);
  while ((sizeof(FileHeader) + parcel.size()) % kFileAlignment != 0) parcel.push_back('\0');
  const FileHeader header = {.parcel_size = parcel.size()};
  rt2::AtomicFile file(path);
  file.Write(std::as_bytes(std::span(&header, 1)));
  file.Write(parcel);
  encoder.WriteWeights([&](std::span<const std::byte> bytes) { file.Write(bytes); });
  rt2::LeasedMapping::ConfirmAll();
  file.Commit();
}

std::unique_ptr<Graph> LoadGraph(const std::string& path) {
  const auto file = std::make_shared<rt2::MappedFile>(path);
  try {
    return ReadGraphFile(file);
  } catch (const Error& error) {
    throw Error(error.code(), "cannot load the graph file '{}': {}", path, error.what());
  }
}

}  // namespace ge
