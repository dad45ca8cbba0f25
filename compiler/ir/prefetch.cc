#include "compiler/ir/prefetch.h"

namespace ge {
namespace {

constexpr size_t kLineBytes = 64;
// Each stage reads what the one before it asked for, this many nodes earlier.
constexpr size_t kLead = 4;

template <class T>
void Prefetch(const T& object) {
  for (size_t offset = 0; offset < sizeof object; offset += kLineBytes)
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + offset);
}

void PrefetchParts(const Node& node) {
  if (!node.attrs().empty()) Prefetch(*node.attrs().begin());
  if (node.output_count() > 0 && node.output()->type().dims)
    __builtin_prefetch(node.output()->dims().data());
  for (const Value* input : node.inputs()) {
    if (input != nullptr) Prefetch(*input);
  }
}

}  // namespace

void PrefetchAfter(std::span<const Node* const> nodes, size_t index) {
  if (index + 2 * kLead < nodes.size()) Prefetch(*nodes[index + 2 * kLead]);
  if (index + kLead < nodes.size()) PrefetchParts(*nodes[index + kLead]);
}

}  // namespace ge
