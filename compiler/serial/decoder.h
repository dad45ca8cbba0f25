// Reads what an Encoder wrote. Whatever the bytes are, it fails only by throwing rt2::Error.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/serial/constant_table.h"
#include "compiler/serial/graph_generated.h"

namespace ge {

[[noreturn]] void ThrowDamaged(std::string_view what);

// `bytes` must be aligned to 8.
template <class Root>
const Root& VerifiedRoot(std::string_view bytes) {
  constexpr flatbuffers::uoffset_t kMaxDepth = 256;
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) ThrowDamaged("its size");
  // A table takes four bytes or more, so more tables than that would be a few read many times.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                                 kMaxDepth, bytes.size() / 4);
  if (!verifier.VerifyBuffer<Root>(nullptr)) ThrowDamaged("its structure");
  return *flatbuffers::GetRoot<Root>(bytes.data());
}

class Decoder {
 public:
  template <class T>
  using Tables = flatbuffers::Vector<flatbuffers::Offset<T>>;

  struct Bytes {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
  };

  explicit Decoder(const fb::Pool& pool, const Bytes& weights = {},
                   const ConstantTable* known = nullptr);

  Attr Read(const fb::Attr& attr) const;
  Attrs Read(const Tables<fb::Attr>& attrs) const;
  TensorType Read(const fb::Type& type) const;
  Check Read(const fb::Check& check) const;
  std::unique_ptr<Graph> Read(const fb::Graph& stored) const;

  template <class T>
  auto ReadEach(const Tables<T>& tables) const {
    std::vector<decltype(Read(*tables.Get(0)))> items;
    for (const T* table : tables) items.push_back(Read(*table));
    return items;
  }

 private:
  Expr ReadTerm(const fb::Term& term) const;
  Expr ExprAt(uint32_t index) const;
  Dims ReadExprs(const flatbuffers::Vector<uint32_t>* indices) const;
  Tensor ReadTensor(const fb::Tensor& tensor) const;
  void AddNode(const fb::Node& stored, Graph& graph) const;

  const ConstantTable* known_;
  Dims terms_;
  std::vector<Bytes> blobs_;
};

}  // namespace ge
