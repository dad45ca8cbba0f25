// Encoding ONNX's messages.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/ir/attribute.h"
#include "compiler/ir/tensor_type.h"
#include "runtime_rt2/api/metadata.h"

namespace ge::onnx {

inline constexpr int64_t kPreferredOpset = 18;  // The newest that GE documents.
inline constexpr int64_t kOpsetOfGelu = 20;
inline constexpr int64_t kOpsetOfWideCodes = 21;  // The first to quantise to 16 bits.

class GraphWriter;

struct NodeRecord {
  std::string type;
  std::vector<std::string> inputs;
  Attrs attrs;  // Bools and types become numbers, and empty lists are left out.
  std::vector<std::string> outputs;
  std::string name;
  std::vector<std::pair<std::string, const GraphWriter*>> subgraphs;
  std::string_view domain;  // Empty for ONNX's own.
};

class GraphWriter {
 public:
  explicit GraphWriter(std::string_view name, const std::string& description = "");

  void AddInput(std::string_view name, const TensorType& type);
  void AddOutput(std::string_view name, const TensorType& type);
  void AddValueInfo(std::string_view name, const TensorType& type);
  void AddNode(const NodeRecord& node);
  const std::string& bytes() const { return bytes_; }
  const std::vector<std::string>& node_types() const { return node_types_; }

 private:
  std::string bytes_;
  std::vector<std::string> node_types_;
};

// Hands out names that are unique in a model.
class NameTable {
 public:
  std::string New(std::string_view wanted);

 private:
  std::unordered_map<std::string, int64_t> last_suffixes_;
};

// Keeps the constants of all graphs, which become initializers of the outermost.
class ModelWriter {
 public:
  // With `keeps_blocks`, block-quantised weights keep their ops, most of which are ONNX Runtime's.
  explicit ModelWriter(int64_t opset, bool keeps_blocks = false)
      : opset_(opset), needed_opset_(opset), keeps_blocks_(keeps_blocks) {}

  bool keeps_blocks() const { return keeps_blocks_; }
  void NeedMicrosoftDomain() { needs_microsoft_domain_ = true; }

  int64_t opset() const { return opset_; }
  int64_t needed_opset() const { return needed_opset_; }
  void NeedOpset(int64_t opset) { needed_opset_ = std::max(needed_opset_, opset); }

  std::string NewName(std::string_view wanted) { return values_.New(wanted); }
  std::string NewNodeName(std::string_view wanted) { return nodes_.New(wanted); }
  // Tensors that share their bytes share a name.
  std::string Constant(const Tensor& tensor, std::string_view wanted_name = "");
  // As int4 or uint4, for bytes that fit those.
  std::string FourBitConstant(const Tensor& bytes, std::string_view wanted_name);

  void Save(const GraphWriter& graph, const rt2::Metadata& metadata, const std::string& path) const;
  // Replaces what `bytes` holds. Throws if the weights do not fit inside.
  void WriteTo(std::string& bytes, const GraphWriter& graph) const;

 private:
  using Piece = std::pair<std::string, std::span<const std::byte>>;
  // The model, as fields and the weights that follow them. `place` may put a weight elsewhere, and
  // then returns the fields that say where.
  std::vector<Piece> Pieces(const GraphWriter& graph, const rt2::Metadata& metadata,
                            const std::function<std::string(const Tensor&)>& place) const;
  bool FitsOneMessage(const GraphWriter& graph) const;

  int64_t opset_;
  int64_t needed_opset_;
  bool keeps_blocks_;
  bool needs_microsoft_domain_ = false;
  NameTable values_;
  NameTable nodes_;
  std::vector<std::pair<std::string, Tensor>> initializers_;
  std::map<std::tuple<const void*, DataType, Ints>, size_t> positions_;
  std::map<std::pair<const void*, Ints>, std::string> four_bit_names_;
  std::map<std::string, Tensor> unpacked_;  // What those initializers were packed from.
};

}  // namespace ge::onnx
