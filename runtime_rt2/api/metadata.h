#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rt2 {

// What the ONNX file said about its model. Any text may be empty, long, or not UTF-8.
struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;  // The model's doc_string.
  std::string graph_name;
  std::string graph_description;
  int64_t version = 0;                        // Its model_version.
  std::map<std::string, std::string> custom;  // Its metadata_props.

  bool operator==(const Metadata&) const = default;

  // The fields that are set, by name and as text. A custom one is named "custom.KEY".
  std::vector<std::pair<std::string, std::string>> Entries() const;
};

// One of the entries, shortened and escaped for a terminal.
std::string MetadataLine(std::string_view name, std::string_view value);

// For code that treats all the plain texts alike.
inline constexpr auto kMetadataTexts =
    std::to_array<std::pair<std::string_view, std::string Metadata::*>>({
        {"producer_name", &Metadata::producer_name},
        {"producer_version", &Metadata::producer_version},
        {"domain", &Metadata::domain},
        {"description", &Metadata::description},
        {"graph_name", &Metadata::graph_name},
        {"graph_description", &Metadata::graph_description},
    });

}  // namespace rt2
