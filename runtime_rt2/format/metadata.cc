#include "runtime_rt2/format/metadata.h"

#include <string>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/format/require.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

constexpr uint64_t kMaxMetadataBytes = kMaxPlanBytes / 4;
constexpr uint64_t kBytesAroundText = 16;  // Its length, its padding and its place in a table.

}  // namespace

flatbuffers::Offset<fb::Metadata> WriteMetadata(const Metadata& metadata,
                                                flatbuffers::FlatBufferBuilder& tables) {
  if (metadata == Metadata()) return {};
  uint64_t bytes = 0;
  const auto write = [&](const std::string& text) {
    bytes += text.size() + kBytesAroundText;
    if (bytes > kMaxMetadataBytes) {
      throw Error(Code::kLimitExceeded,
                  "the model's metadata takes over {} bytes; shorten its metadata_props and doc "
                  "strings",
                  kMaxMetadataBytes);
    }
    return tables.CreateString(text);
  };
  // One at a time: the order in which arguments are evaluated would decide the file's bytes.
  std::vector<flatbuffers::Offset<fb::Property>> custom;
  for (const auto& [key, value] : metadata.custom) {
    const auto stored_key = write(key);
    custom.push_back(fb::CreateProperty(tables, stored_key, write(value)));
  }
  const auto producer_name = write(metadata.producer_name);
  const auto producer_version = write(metadata.producer_version);
  const auto domain = write(metadata.domain);
  const auto description = write(metadata.description);
  const auto graph_name = write(metadata.graph_name);
  const auto graph_description = write(metadata.graph_description);
  return fb::CreateMetadata(tables, producer_name, producer_version, domain, description,
                            graph_name, graph_description, metadata.version,
                            tables.CreateVector(custom));
}

Metadata ReadMetadata(const fb::Plan& plan) {
  const fb::Metadata* stored = plan.metadata();
  if (stored == nullptr) return {};
  // A small file could refer to one long text many times over.
  uint64_t bytes = 0;
  const auto read = [&](const flatbuffers::String* text) {
    std::string copy = flatbuffers::GetString(text);
    Require((bytes += copy.size() + kBytesAroundText) <= kMaxMetadataBytes,
            "metadata within the limit");
    return copy;
  };
  Metadata metadata = {.producer_name = read(stored->producer_name()),
                       .producer_version = read(stored->producer_version()),
                       .domain = read(stored->domain()),
                       .description = read(stored->description()),
                       .graph_name = read(stored->graph_name()),
                       .graph_description = read(stored->graph_description()),
                       .version = stored->version()};
  for (const fb::Property* entry : OrEmpty(stored->custom()))
    metadata.custom[read(entry->key())] = read(entry->value());
  return metadata;
}

}  // namespace rt2
