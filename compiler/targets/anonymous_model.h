// An ONNX model less its names and metadata, which neither a target nor the cache should see.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "cache/base/digest.h"

namespace ge {

// SHA-256 of weights that a build meets once for each gear, by a checksum that is much quicker.
using WeightDigests = std::map<cache::Checksum, cache::Digest>;

// The names that the nodes and inner tensors had.
struct OriginalNames {
  std::vector<std::string> nodes;
  std::vector<std::string> tensors;

  // Puts them in place of node_N and tensor_N, in what a tool says of the model.
  std::string Restore(std::string_view text) const;
};

class AnonymousModel {
 public:
  struct Node {
    std::string name;
    std::string type;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  // `onnx` must outlive it, as weights are not copied.
  explicit AnonymousModel(std::string_view onnx);

  const std::vector<Node>& nodes() const { return nodes_; }  // Of the outermost graph.
  const OriginalNames& names() const { return names_; }
  std::vector<std::string_view> Pieces() const;  // End to end, they are the model.
  cache::Digest Digest(WeightDigests& known) const;

 private:
  class Rope {
   public:
    void Append(std::string_view bytes);  // Copies few bytes, and refers to many.
    void AppendText(uint32_t field, std::string_view text);
    void AppendMessage(uint32_t field, const Rope& message);
    std::vector<std::string_view> Pieces() const;

   private:
    void Copy(std::string_view bytes);

    std::vector<std::variant<std::string, std::string_view>> pieces_;
    size_t size_ = 0;
  };

  const std::string& TensorName(std::string_view original);
  Rope Renamed(std::string_view message, uint32_t name_field);
  Rope Attribute(std::string_view attribute);
  Rope NodeOf(std::string_view original, Node& node);
  Rope GraphOf(std::string_view graph, std::vector<Node>& nodes);

  std::unordered_map<std::string_view, std::string> tensors_ = {{"", ""}};
  OriginalNames names_;
  std::vector<Node> nodes_;
  Rope model_;
};

}  // namespace ge
