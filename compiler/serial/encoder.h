// Writes the tables of graph.fbs, for the schemas that include it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/serial/constant_table.h"
#include "compiler/serial/graph_generated.h"

namespace ge {

class Encoder {
 public:
  template <class T>
  using Offset = flatbuffers::Offset<T>;
  template <class T>
  using Tables = Offset<flatbuffers::Vector<Offset<T>>>;

  // Where tensors go, but for the smallest.
  enum class Weights : uint8_t { kInside, kOutside };

  // Tensors that are in `known` are named by id, and not read.
  explicit Encoder(Weights weights, const ConstantTable* known = nullptr)
      : weights_(weights), known_(known) {}

  flatbuffers::FlatBufferBuilder& builder() { return builder_; }

  Offset<fb::Attr> Add(std::string_view key, const Attr& attr);
  Tables<fb::Attr> Add(const Attrs& attrs);
  Offset<fb::Type> Add(const TensorType& type);
  Offset<fb::Check> Add(const Check& check);
  Offset<fb::Graph> Add(const Graph& graph);
  Offset<fb::Graph> Add(const std::unique_ptr<Graph>& graph) { return Add(*graph); }

  template <class Items>
  auto AddEach(const Items& items) {
    std::vector<decltype(Add(*items.begin()))> offsets;
    for (const auto& item : items) offsets.push_back(Add(item));
    return builder_.CreateVector(offsets);
  }

  Offset<fb::Pool> AddPool();  // After everything else.

  template <class Root>
  std::string Finish(Offset<Root> root) {
    builder_.Finish(root);
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

  // The bytes that were left outside, in order.
  void WriteWeights(const std::function<void(std::span<const std::byte>)>& write) const;

 private:
  uint32_t TermFor(Expr expr);
  Offset<flatbuffers::Vector<uint32_t>> AddExprs(const Dims& exprs);
  uint32_t BlobFor(const Tensor& tensor);
  Offset<fb::Tensor> AddTensor(const Tensor& tensor);
  Offset<fb::Value> Add(const Value* value);
  Offset<fb::Node> Add(const Node* node);

  Weights weights_;
  const ConstantTable* known_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<fb::Term>> terms_;
  std::unordered_map<Expr, uint32_t, ExprHash> term_ids_;
  std::vector<Offset<fb::Blob>> blobs_;
  std::map<std::pair<const void*, size_t>, uint32_t>
      blob_ids_;  // So that shared bytes stay shared.
  std::vector<Tensor> outside_;
  uint64_t outside_size_ = 0;
};

}  // namespace ge
