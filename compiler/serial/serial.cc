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

// A graph file is this header, a GraphFile table, and the weights.
struct FileHeader {
  std::array<char, 8> magic = {'O', 'M', 'K', 'G', 'R', 'A', 'P', 'H'};
  uint64_t version = 1;
  uint64_t table_size = 0;  // Padded, so that the weights are aligned.
};
constexpr size_t kFileAlignment = 64;

std::string Encode(Encoder& encoder, const Graph& graph) {
  const auto attrs = encoder.Add(Attrs());
  const auto types = encoder.AddEach(std::span<const TensorType>());
  const auto checks = encoder.AddEach(std::span<const Check>());
  const auto graphs = encoder.AddEach(std::span(&graph, 1));
  return encoder.Finish(
      fb::CreateGraphFile(encoder.builder(), encoder.AddPool(), attrs, types, checks, graphs));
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
  if (header.table_size > rest.size()) ThrowDamaged("its length");
  const auto& root =
      VerifiedRoot<fb::GraphFile>(file->text().substr(sizeof header, header.table_size));
  if (root.graphs()->size() != 1) ThrowDamaged("its structure");
  return Decoder(*root.pool(), {rest.subspan(header.table_size), file})
      .Read(*root.graphs()->Get(0));
}

}  // namespace

std::string EncodeStructure(const Graph& graph, const ConstantTable& constants) {
  Encoder encoder(Encoder::Weights::kInside, &constants);
  return Encode(encoder, graph);
}

void SaveGraph(const Graph& graph, const std::string& path) {
  Encoder encoder(Encoder::Weights::kOutside);
  std::string table = Encode(encoder, graph);
  while ((sizeof(FileHeader) + table.size()) % kFileAlignment != 0) table.push_back('\0');
  const FileHeader header = {.table_size = table.size()};
  rt2::AtomicFile file(path);
  file.Write(std::as_bytes(std::span(&header, 1)));
  file.Write(table);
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
