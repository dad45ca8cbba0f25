#include "compiler/ir/metadata.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using Strings = std::vector<std::string>;

std::string KeyFor(std::string_view field) { return rt2::Text("_metadata.{}", field); }

template <class T>
T Get(const Graph& graph, std::string_view field) {
  const auto found = graph.attrs().find(KeyFor(field));
  if (found == graph.attrs().end()) return {};
  if (std::optional<Attr> value = Coerce(found->second, TypeOf(T())))
    return std::get<T>(std::move(*value));
  throw rt2::Error(rt2::Code::kInvalidGraph,
                   "the graph's attribute '{}' must be of type {}, not {}", found->first,
                   Name(TypeOf(T())), Name(TypeOf(found->second)));
}

template <class T>
void Set(Graph& graph, std::string_view field, const T& value) {
  graph.SetAttr(KeyFor(field), value == T() ? std::nullopt : std::optional<Attr>(value));
}

}  // namespace

rt2::Metadata MetadataOf(const Graph& graph) {
  rt2::Metadata metadata;
  if (graph.attrs().empty()) return metadata;
  for (const auto& [name, text] : rt2::kMetadataTexts)
    metadata.*text = Get<std::string>(graph, name);
  metadata.version = Get<int64_t>(graph, "version");
  auto pairs = Get<Strings>(graph, "custom");  // Keys and values in turn.
  if (pairs.size() % 2 != 0) {
    throw rt2::Error(rt2::Code::kInvalidGraph,
                     "the graph's attribute '{}' must hold keys and values in turn, but its last "
                     "key has no value",
                     KeyFor("custom"));
  }
  for (size_t i = 0; i < pairs.size(); i += 2)
    metadata.custom[std::move(pairs[i])] = std::move(pairs[i + 1]);
  return metadata;
}

rt2::Metadata ExchangeMetadata(Graph& graph, const rt2::Metadata& metadata) {
  rt2::Metadata before = MetadataOf(graph);
  for (const auto& [name, text] : rt2::kMetadataTexts) Set(graph, name, metadata.*text);
  Set(graph, "version", metadata.version);
  Strings pairs;
  for (const auto& [key, value] : metadata.custom) {
    pairs.push_back(key);
    pairs.push_back(value);
  }
  Set(graph, "custom", pairs);
  return before;
}

}  // namespace ge
